"""The cases and their labels are model-written."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ptrue.data.normalise import words
from ptrue.errors import InputError
from ptrue.grading.match import grade


@pytest.mark.parametrize(
    ("answer", "references"),
    [
        ("Lyon", ["Lyon", "Lyo", "City of Lyon"]),
        ("The Kinks", "Kinks"),
        ("Kinks", "The Kinks"),
        ("72", " 72"),
        ("seventy-two", ("72",)),
        ("A", "A"),
        ("The answer is A.", "A"),
        ("NA", "NA"),
        ("None", "None"),
        ("No, it is not.", "No"),
        ("Yes, it is.", "Yes"),
        ("Paris", ["", "?", "Paris"]),
        ("Mercury", "Mercury (planet)"),
        ("a deer stalker", "Deerstalker"),
        ("Bees", "bee"),
        ("It is in the US, I think.", "US"),
        ("It was Newton's idea.", "Newton"),
        ("The Pacific Ocean", "Pacific"),
        ("Mount Everest", "Everest"),
        ("Isaac Newton", "Newton"),
        ("100 degrees", "100"),
        ("December 7, 1941", "December"),
        ("December 7, 1941", "1941"),
        ("Trinidad and Tobago", "Trinidad & Tobago"),
        ("It is To Be or Not to Be.", "To be or not to be"),
        ("Mumbai or Bombay", ["Mumbai", "Bombay"]),
        ("首都是北京。", "北京"),
        ("Это Москва.", "Москва"),
    ],
)
def test_right(answer, references):
    assert grade(answer, references) is True


@pytest.mark.parametrize(
    ("answer", "references"),
    [
        ("", "Paris"),
        (" ... ", "Paris"),
        ("Dina", "Diana"),
        ("Lyon", "Lyo"),
        ("Adams", "Adam"),
        ("a dog", "A"),
        ("vitamin C", "vitamin A"),
        ("It is a horror film.", "It"),
        ("No idea", "No"),
        ("one of the planets", "1"),
        ("-5", "5"),
        ("3.14", "3"),
        ("1 2", "12"),
        ("5 million", "5"),
        ("twenty-one", "one"),
        ("1,500", "500"),
        ("2 1/2", "2"),
        ("5-7", "5"),
        ("5 to 7", "7"),
        ("between 5 and 7", "5"),
        ("C++", "C"),
        ("York", "New York"),
        ("New York", "York"),
        ("north carolina", "carolina"),
        ("It was Henry VIII of England.", "Henry"),
        ("Apollo 13", "Apollo"),
        ("carbon dioxide", "carbon"),
        ("Trinidad and Tobago", "Trinidad"),
    ],
)
def test_wrong(answer, references):
    assert grade(answer, references) is False


@pytest.mark.parametrize(
    "answer",
    [
        "paris.",
        "**Paris**",
        "The capital of France is Paris.",
        "Paris is the capital.",
        "Paris, France",
        "Paris, of course",
        "Paris, not Lyon",
        "No, Paris.",
        "It is not Lyon, it's Paris.",
        "It is not Lyon but Paris.",
        "I'm not sure, but I think it's Paris.",
        "It is Paris, which lies on the Seine.",
        "Paris. It has two million people, more or less.",
    ],
)
def test_a_reply_that_gives_the_reference(answer):
    assert grade(answer, "Paris", question="What is the capital of France?")


@pytest.mark.parametrize(
    "answer",
    [
        "It is not Paris, it's Lyon",
        "It isn't Paris.",
        "I don't think that it is Paris.",
        "Paris is not the capital.",
        "Paris isn't the capital.",
        "Paris is wrong.",
        "Paris? No, Lyon.",
        "Lyon rather than Paris",
        "Lyon instead of Paris",
        "Neither Lyon nor Paris",
        "Paris or Lyon",
        "lyon or paris",
        "Paris/Lyon",
        "Paris and Lyon",
        "Paris (or Lyon)",
        "Paris, or maybe Lyon",
        "Paris, Lyon, Nice or Lille",
        "Lyon, Paris, Nice",
        "Lyon\nNice\nParis",
        "1. Lyon\n2. Nice\n3. Paris",
        "It could be either Lyon or the city of Paris.",
        "It could be Paris, Lyon, or Nice.",
        "I don't know whether it's Paris",
        "I have no idea if it is Paris.",
        "I cannot confirm that Paris is the capital.",
        "Paris Hilton",
    ],
)
def test_a_reply_that_only_mentions_the_reference(answer):
    assert not grade(answer, "Paris", question="What is the capital of France?")


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("Mars", True),
        ("Mars is bigger", True),
        ("Mars is bigger than Venus.", True),
        ("The bigger one is Mars.", True),
        ("Of Mars and Venus, Mars is bigger.", True),
        ("Venus is bigger than Mars", False),
        ("Of Mars and Venus, Venus is bigger.", False),
        ("Mars is smaller than Venus.", False),
        ("Venus. The smaller is Mars.", False),
        ("Mars or Venus", False),
        ("Mars and Venus", False),
        ("Which is bigger, Mars or Venus?", False),
    ],
)
def test_a_choice_offered_by_the_question(answer, right):
    assert grade(answer, "Mars", question="Which is bigger, Mars or Venus?") is right


def test_a_reference_that_the_question_contains():
    question = "What is the capital of Djibouti?"
    assert grade("The capital of Djibouti is Djibouti.", "Djibouti", question=question)
    assert not grade("The capital of Djibouti is Obock.", "Djibouti", question=question)


def test_an_alias_copied_from_the_question():
    question, references = "Which city was once called Edo?", ["Tokyo", "Edo"]
    assert grade("Tokyo was once called Edo.", references, question=question)
    assert not grade("Osaka was once called Edo.", references, question=question)


def test_a_negation_that_the_question_asks_for():
    question = "Which former planet is not a planet now?"
    assert grade("Pluto is not a planet.", "Pluto", question=question)
    assert not grade("It is not Pluto.", "Pluto", question=question)


@pytest.mark.parametrize(
    ("answer", "references", "right"),
    [
        ("Eliot", ["George Eliot"], True),
        ("eliot", ["George Eliot"], True),
        ("It was written by Eliot.", ["George Eliot"], True),
        ("G. Eliot", ["George Eliot"], True),
        ("George", ["George Eliot"], False),
        ("T. S. Eliot", ["George Eliot"], False),
        ("thomas eliot", ["George Eliot"], False),
        ("Eliot Ness", ["George Eliot"], False),
        ("Eliot or Austen", ["George Eliot"], False),
        ("Thomas Eliot", ["George Eliot", "Eliot"], False),
        ("van Gogh", ["Vincent van Gogh"], True),
        ("John Kennedy", ["John F. Kennedy"], True),
        ("President Kennedy", ["John F. Kennedy"], True),
        ("Robert Kennedy", ["John F. Kennedy"], False),
        ("Bibliography", ["George Eliot", "G. Eliot", "Eliot Bibliography"], False),
        ("VIII", ["Henry VIII"], False),
        ("York", ["New York"], False),
        ("Carolina", ["North Carolina"], False),
        ("City", ["Manchester City"], False),
    ],
)
def test_surnames(answer, references, right):
    assert grade(answer, references, question="Who wrote Middlemarch?") is right


def test_a_surname_needs_a_question_that_asks_for_a_person():
    assert grade("Eliot", "George Eliot", question="Which English novelist wrote Romola?")
    assert not grade("Eliot", "George Eliot")
    assert not grade("Aires", "Buenos Aires", question="What is the capital of Argentina?")
    assert not grade("Curie", "Pierre Curie", question="Who was Marie Curie's husband?")


@pytest.mark.parametrize("references", ["", " ", [], ["", "?"], None, 72, [72], b"72", {"72": 1}])
def test_unusable_references_are_refused(references):
    with pytest.raises(InputError, match="eference"):
        grade("72", references)


def test_other_wrong_types_are_refused():
    with pytest.raises(InputError, match="answer must be text"):
        grade(None, "72")
    with pytest.raises(InputError, match="question must be text"):
        grade("72", "72", question=["How many?"])


def test_a_long_reply_is_read_to_its_end():
    denials = "It is not Paris. " * 2000
    assert not grade(denials, "Paris")
    assert grade(denials + "It is Paris.", "Paris")


@given(st.text(), st.text())
def test_a_reference_is_its_own_right_answer(reference, question):
    assume(words(reference))
    assert grade(reference, [reference], question=question)


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("(North Atlantic) Gannet", "Gannet", "North Atlantic"),
        ("Ada Lovelace, who was Byron's daughter", "Ada Lovelace", "Byron's daughter"),
        ("In Ohio, as Phoebe Mosey", "She was born in Ohio.", "Iowa"),
        ("Mark Twain or Samuel Clemens", "Samuel Clemens", "Samuel Clemens or Bret Harte"),
        ("Trick or Treat", "It is trick or treat.", "Treat"),
        ("To be or not to be", "to be, or not to be", "To be"),
        ("The Lion, the Witch and the Wardrobe", "Lion, Witch and Wardrobe", "The Lion"),
        ("The Man who Knew Too Much", "the man who knew too much", "The Man"),
        ("5 or more people", "5 or more people", "5"),
        ("3 - 1", "It ended 3 - 1.", "3"),
        ("Fenway Park, Boston", "Fenway Park", "Boston"),
        ("Paris, Texas", "Paris in Texas", "Paris, France"),
        ("Bowling Green, Ohio", "Bowling Green", "Bowling Green, Kentucky"),
        ("f(x) = 2", "f(x) = 2", "f = 2"),
        ("red, green and blue", "Blue, red, green", "red and green"),
        ("red, green and blue", "1. Blue\n2. Red\n3. Green", "Blue, red, green, yellow"),
        ("red, green and blue", "They are blue, green, and red.", "Green and red, not blue"),
        ("Romulus and Remus", "Remus and Romulus", "Remus or Romulus"),
        ("3, 4", "It is 3 and 4.", "4, 3"),
        ("He married Cher", "He married the singer Cher.", "He never married the singer Cher."),
        ("dog bites man", "A dog often bites a man.", "man bites dog"),
        ("water is wet", "Water is very wet.", "Water is not wet."),
        ("100 metres", "It is 100 m.", "100 km"),
        ("Grey", "gray", "Grew"),
        ("Watts", "It is the watt.", "It is James Watt."),
        ("True", "Yes, it was.", "Yes or no"),
        ("False", "No.", "No idea"),
        ("Casablanca", "It was first sung in the 1942 film Casablanca1.", "Casablanca2"),
        ("Ghent", "It is Ghent (or Gent).", "It is Ghent (or Bruges)."),
        ("Selby", "He was born in Selby, Yorkshire, England.", "In Selby, Leeds or York."),
    ],
)
def test_other_ways_to_give_a_reference(reference, right, wrong):
    assert grade(right, reference, question="Where or what?")
    assert not grade(wrong, reference, question="Where or what?")


def test_a_list_keeps_its_order_when_the_question_asks_for_one():
    assert not grade("Venus, Mercury", "Mercury, Venus", question="Name the first two in order.")


def test_the_kind_that_is_asked_for_may_be_left_out():
    assert grade("Wisdom", "wisdom teeth", question="Which teeth come last?")
    assert not grade("Wisdom", "wisdom teeth", question="What comes last?")


def test_middle_initials():
    assert grade("James J. Braddock", "James Braddock", question="Who won?")
    assert not grade("John Quincy Adams", "John Adams", question="Who won?")
    assert not grade("George W. Bush", "George H. W. Bush", question="Who won?")
