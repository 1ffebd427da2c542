"""The English words that the grading rules know, in normalised form."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


COPULAS = _set("is are was were be been its thats called named answer")

FUNCTION_WORDS = COPULAS | _set(
    "a an the i im me my we us you he she it they his her their this that these those there"
    " who whom whose which what when where why how and or but if as so than then because"
    " of in on at to by for from with about after before into over under not no yes"
    " am do does did has have had can could will would may might must"
    " also too again here maybe perhaps probably well sure okay think believe guess"
)

NEGATIONS = _set(
    "not never neither nor cannot cant isnt arent wasnt werent dont doesnt didnt wont wouldnt"
    " couldnt"
)
DOUBTS = _set("whether either unsure uncertain unclear unable doubt")
CONTRASTS = _set("but however although though because")
# Directly before a phrase, these set it aside: "rather than Paris".
EXCLUSIONS = _set("no non than unlike except")

# Before a name, these make it another name: York, New York.
QUALIFIERS = _set(
    "new old north south east west northern southern eastern western central upper lower great"
    " greater little united equatorial papua san santa los las"
)
# Beside a name, these leave it the same name: Everest, Mount Everest.
TITLES = _set(
    "mr mrs ms miss dr doctor professor sir dame lord lady king queen prince princess emperor"
    " president general admiral captain pope saint st mount mt lake river planet"
)
KINDS = _set(
    "ocean sea river lake mountain mountains range desert island islands city state province"
    " county empire dynasty language company corporation inc ltd fc gas college university"
    " records award awards prize trophy race raid open festival stadium airport cathedral"
    " peninsula strait canal valley tree family tribe brothers jr sr jnr snr"
)
MONTHS = _set(
    "january february march april may june july august september october november december"
)
# Parts of a surname: van Gogh, da Vinci.
PARTICLES = _set("van von de da del della di du der den la le bin al")

# "Which painter…" asks for a person, as "Who…" does.
PEOPLE = _set(
    "person man woman author writer novelist poet playwright artist painter sculptor composer"
    " singer musician actor actress director scientist physicist chemist mathematician astronomer"
    " inventor explorer philosopher economist architect president politician minister leader"
)

# A question with one of these asks for a place.
PLACES = _set("where city town village place setting venue")
# With one of these, the order of a list is part of the answer.
ORDERINGS = _set(
    "order ordered rank ranked sort sorted arrange sequence respectively coordinates"
    " chronologically"
)
# Words of a reference that a reply may leave out.
FILLERS = _set("of is are was were its it he she they his her their")

_SAME = (
    *("jr jnr junior", "sr snr senior", "st saint", "mt mount", "hours hrs", "metres meters m"),
    *("kilometres kilometers km", "centimetres centimeters cm", "kilograms kilos kg", "feet ft"),
    *("metre meter", "litre liter", "litres liters", "centre center", "theatre theater"),
    *("colour color", "harbour harbor", "labour labor", "grey gray", "sulphur sulfur"),
    *("aluminium aluminum", "defence defense", "plough plow", "tyre tire", "whisky whiskey"),
)
VARIANTS = {word: _set(same) - {word} for same in _SAME for word in same.split()}
_NICKNAMES = (
    *("james jim jimmy jamie", "william bill billy will willie", "robert bob bobby rob robbie"),
    *("richard dick rick ricky", "edward ed eddie ted teddy", "thomas tom tommy", "joseph joe"),
    *("john jack johnny jon", "michael mike mick mickey", "charles charlie chuck", "david dave"),
    *("anthony antony tony", "stephen steven steve", "elizabeth liz beth betty", "peter pete"),
    *("margaret maggie", "katherine catherine kate kathy", "andrew andy", "daniel dan danny"),
    *("christopher chris", "nicholas nick", "alexander alex", "benjamin ben", "samuel sam"),
    *("frederick fred freddie", "kenneth ken kenny", "ronald ron ronnie", "vincent vince"),
)
FORENAMES = {name: same.split()[0] for same in _NICKNAMES for name in same.split()}
# A reply that opens with one of a pair gives the other.
VERDICTS = {"true": "yes", "yes": "true", "false": "no", "no": "false", "none": "0", "0": "none"}

ABBREVIATIONS = _set("mr mrs ms dr st mt jr sr vs")
