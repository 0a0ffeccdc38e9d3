"""What surfaces are made of."""

from typing import NamedTuple

Colour = tuple[float, float, float]  # 0 to 255

UNLIT: Colour = (0, 0, 0)
RUBBER: Colour = (26, 26, 28)
STEEL: Colour = (150, 153, 156)
WHITE: Colour = (232, 230, 222)


class Texture(NamedTuple):
    grain: float = 0.0  # contrast of fine speckle
    stains: float = 0.0  # contrast of broad blotches
    joints: float = 0.0  # contrast of the lines between blocks
    block_width: float = 1.0
    block_height: float = 1.0


SMOOTH = Texture(0.0, 0.04)
ASPHALT = Texture(0.05, 0.055)
WORN_PAINT = Texture(0.08, 0.08)
SLABS = Texture(0.03, 0.05, 0.28, 0.7, 0.6)
KERBSTONE = Texture(0.04, 0.05, 0.3, 3.0, 0.9)
BRICK = Texture(0.07, 0.06, 0.26, 0.42, 0.17)
ASHLAR = Texture(0.03, 0.06, 0.22, 1.0, 0.45)
PLASTER = Texture(0.02, 0.045)
BOARDS = Texture(0.05, 0.08, 0.45, 0.18, 9.0)
FOLIAGE = Texture(0.27, 0.12)
BARK = Texture(0.16, 0.1)
GLASS = Texture(0.0, 0.2)
CLOTH = Texture(0.07, 0.06)


class Paint(NamedTuple):
    colour: Colour
    texture: Texture = SMOOTH
    glow: Colour = UNLIT  # what it emits after dark


def tint(colour: Colour, gain: float) -> Colour:
    return colour[0] * gain, colour[1] * gain, colour[2] * gain
