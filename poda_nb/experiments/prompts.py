"""The prompts for each condition."""

from poda_nb.errors import unknown

# Night, snow, rain, game, real and painting are the paper's. The rest are ours, in its pattern.
PROMPTS = {
    "night": "driving at night",
    "snow": "driving in snow",
    "rain": "driving under rain",
    "fog": "driving in fog",
    "game": "driving in a game",
    "real": "driving",
    "fire": "driving through fire",
    "sandstorm": "driving in sandstorm",
    "old-film": "driving in old movie",
    "night-rain": "driving under rain at night",
    "painting": "Painting of a bird",
}
# PACS shows animals, people and things, so these name only the medium.
PACS_PROMPTS = {"art-painting": "a painting", "cartoon": "a cartoon", "sketch": "a sketch"}
DIGIT_PROMPTS = ("Blue digit", "Red digit")  # for even digits, which train red, and for odd ones
# Further test sets for a condition above.
SAME_CONDITION = {"deep-night": "night", "nighttime-driving": "night", "nightcity": "night"}
OTHER_SETS = {"foggy-cityscapes": "fog", "dark-zurich": "night"}

# Table 4 of the paper.
PARAPHRASES = {
    "night": (
        "operating a vehicle after sunset",
        "driving during the nighttime hours",
        "navigating the roads in darkness",
        "driving in low-light conditions",
        "travelling by car after dusk",
    ),
    "snow": (
        "operating a vehicle in snowy conditions",
        "driving on snow-covered roads",
        "piloting a vehicle in snowy terrain",
        "driving in wintry precipitation",
        "travelling by car in a snowstorm",
    ),
    "rain": (
        "operating a vehicle in wet conditions",
        "driving on rain-soaked roads",
        "navigating through rainfall while driving",
        "driving in inclement weather",
        "travelling by car during a downpour",
    ),
    "game": (
        "piloting a vehicle in a virtual world",
        "controlling a car in a digital simulation",
        "maneuvering a vehicle in a computerized racing experience",
        "operating a transport in a video game environment",
        "navigating a machine through a digital driving simulation",
    ),
}
IRRELEVANT = (
    "mesmerizing northern lights display",
    "playful dolphins in the ocean",
    "breathtaking view from mountaintop",
    "cheerful sunflower field in bloom",
    "dramatic cliff overlooking the ocean",
    "majestic eagle in flight over mountains",
)
TABLE_4_PROMPTS = (
    *(prompt for name, others in PARAPHRASES.items() for prompt in (PROMPTS[name], *others)),
    *IRRELEVANT,
)


def prompt_for(condition: str) -> str:
    condition = (SAME_CONDITION | OTHER_SETS).get(condition, condition)
    if condition not in PROMPTS:
        raise unknown("condition", condition, (*PROMPTS, *SAME_CONDITION))
    return PROMPTS[condition]


def topic_of(prompt: str) -> str:
    """The condition that a Table 4 prompt describes, "irrelevant", or "other" for a new one."""
    for condition, paraphrases in PARAPHRASES.items():
        if prompt in (PROMPTS[condition], *paraphrases):
            return condition
    return "irrelevant" if prompt in IRRELEVANT else "other"
