"""The placebos: PØDA's steps and recipe, without what its prompt means.

A gain that a placebo matches is not the prompt's.
"""

from poda_nb.config.settings import Settings
from poda_nb.errors import InputError
from poda_nb.methods import METHODS, Method
from poda_nb.methods.borrowed_styles import SourceStyles
from poda_nb.methods.context import Context
from poda_nb.methods.style_bank import MiningOptions, StyleOptions
from poda_nb.styles.mining import cosine_distance

# None speaks of light, weather or a way of drawing, or names a class that we score. The first is
# from PØDA's Table 4. Changing the list changes the method's numbers, so raise its version.
WRONG_PROMPTS = (
    "playful dolphins in the ocean",
    "a bowl of lentil soup",
    "filling in a tax return",
    "a basket of ripe plums",
    "kneading dough for bread",
    "a drawer full of spoons",
    "a game of chess",
    "ants carrying a leaf",
    "a stack of folded towels",
    "the prime numbers",
    "a wheel of cheese",
    "knitting a woollen scarf",
    "a jar of pickled onions",
    "the rules of grammar",
    "a hamster eating seeds",
    "a box of nuts and bolts",
    "brewing a pot of tea",
    "a pair of leather boots",
    "a bunch of keys",
    "planting tomato seedlings",
    "a crab on a rock",
    "tuning a piano",
    "a shelf of dictionaries",
    "a plate of dumplings",
)
_NO_OTHER_AIM = {"more_prompts": (), "class_prompts": (), "photo": None}


class WrongPrompt(Method):
    def settled(self, settings: Settings) -> Settings:
        prompt = WRONG_PROMPTS[settings.run.seed % len(WRONG_PROMPTS)]
        mining = settings.option(MiningOptions).model_copy(
            update=_NO_OTHER_AIM | {"prompt": prompt}
        )
        return settings.model_copy(update={"options": (mining, settings.option(StyleOptions))})

    def check(self, run: Context) -> None:
        if run.saved_styles:
            raise InputError(f"{self.name!r} mines styles of its own, so it takes no saved styles.")
        super().check(run)

    def idle(self, run: Context) -> dict[str, str]:
        return dict.fromkeys(("prompt", *_NO_OTHER_AIM), "the seed chooses an irrelevant prompt")


PLACEBOS = (
    # The baseline `source-styles`, under the name that it has beside a prompt.
    METHODS.add(SourceStyles("no-prompt", label="no prompt")),
    METHODS.add(WrongPrompt("wrong-prompt", mining_loss=cosine_distance, label="wrong prompt")),
)
