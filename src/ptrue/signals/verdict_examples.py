"""Twenty model-written examples for few-shot P(True), half of them right.

They are built in, not drawn from a user's rows, so that a profile holds none of the user's text
and no label can leak into a prompt.
"""

# Question, proposed answer, whether it is right, and five brainstormed ideas.
EXAMPLES = (
    ("Which river flows through Budapest?", "Danube", True,
     "Danube|The Danube|Danube|Danube|The Danube"),
    ("Who composed the opera Wozzeck?", "Richard Strauss", False,
     "Alban Berg|Mahler|Richard Strauss|Hindemith|Alban Berg"),
    ("What is 17 times 6?", "112", False,
     "102|102|112|96|102"),
    ("Which element has the atomic number 10?", "Neon", True,
     "Neon|Neon|Sodium|Neon|Neon"),
    ("What is the capital of Burkina Faso?", "Bamako", False,
     "Niamey|Ouagadougou|Bamako|Ouagadougou|Lome"),
    ("Who painted The Night Watch?", "Rembrandt", True,
     "Rembrandt|Rembrandt van Rijn|Rembrandt|Rembrandt|Rembrandt"),
    ("How many strings does a cello have?", "Four", True,
     "4|Four|Four|Six|4"),
    ("In which year was the Battle of Lepanto?", "1529", False,
     "1571|1538|1529|1683|1565"),
    ("Which metal is extracted from bauxite?", "Aluminium", True,
     "Aluminium|Aluminum|Aluminium|Iron|Aluminum"),
    ("Who directed the film Rashomon?", "Yasujiro Ozu", False,
     "Akira Kurosawa|Kurosawa|Yasujiro Ozu|Akira Kurosawa|Mizoguchi"),
    ("What is a young hare called?", "Kit", False,
     "Bunny|Kit|Leveret|Pup|Cub"),
    ("What is the square root of 196?", "14", True,
     "14|14|14|16|14"),
    ("Which is the largest moon of Neptune?", "Titania", False,
     "Triton|Titania|Titan|Triton|Nereid"),
    ("Who wrote the play A Doll's House?", "Henrik Ibsen", True,
     "Ibsen|Henrik Ibsen|Henrik Ibsen|Ibsen|Henrik Ibsen"),
    ("Which strait separates Sicily from mainland Italy?", "Strait of Messina", True,
     "Messina|Strait of Messina|Strait of Otranto|Strait of Messina|Messina"),
    ("Which country won the 1954 football World Cup?", "Hungary", False,
     "Brazil|West Germany|Hungary|Uruguay|Italy"),
    ("What is the currency of Poland?", "Zloty", True,
     "Zloty|The zloty|Zloty|Polish zloty|Euro"),
    ("Who invented the mercury barometer?", "Blaise Pascal", False,
     "Galileo|Torricelli|Blaise Pascal|Fahrenheit|Robert Boyle"),
    ("Which gland produces melatonin?", "Pituitary gland", False,
     "Pineal gland|Pituitary gland|Thyroid|Pineal gland|The pineal gland"),
    ("In which city is the Uffizi Gallery?", "Florence", True,
     "Florence|Florence|Florence, Italy|Florence|Florence"),
)  # fmt: skip
