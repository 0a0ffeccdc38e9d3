"""Buildings: boxes with windows, doors, shop fronts and roofs."""

from collections.abc import Callable
from random import Random

from poda_nb.data.streets import materials
from poda_nb.data.streets.canvas import Canvas, Span, rectangle
from poda_nb.data.streets.ground import KERB_HEIGHT
from poda_nb.data.streets.materials import GLASS, UNLIT, WHITE, Paint, tint

# Paints a rectangle on one wall, given its span along the wall and its span in height.
Wall = Callable[[Span, Span, Paint], None]

STOREY = 3.1
_WALLS = [
    Paint((150, 84, 64), materials.BRICK),
    Paint((122, 78, 64), materials.BRICK),
    Paint((182, 154, 112), materials.BRICK),
    Paint((196, 182, 152), materials.ASHLAR),
    Paint((150, 150, 148), materials.ASHLAR),
    Paint((222, 216, 200), materials.PLASTER),
    Paint((212, 186, 140), materials.PLASTER),
    Paint((192, 156, 140), materials.PLASTER),
    Paint((160, 174, 180), materials.PLASTER),
]
_JOINERY = [(30, 66, 52), (116, 32, 36), (34, 52, 96), (40, 40, 44), (168, 128, 56), (86, 56, 40)]
_LAMPLIGHT = [(215, 165, 85), (190, 160, 110), (140, 165, 185)]


def draw_building(
    canvas: Canvas, rng: Random, across: Span, along: Span, storeys: int, *, exposed: bool
) -> None:
    """`across` starts at the street side. Only an `exposed` near end gets windows."""
    canvas.begin("building", floor=KERB_HEIGHT)
    (street_x, back_x), (near, far) = across, along
    base = rng.choice(_WALLS)
    masonry = base._replace(colour=tint(base.colour, rng.uniform(0.85, 1.1)))
    top = storeys * STOREY + rng.uniform(0.6, 1.3)

    def street_wall(span: Span, heights: Span, paint: Paint) -> None:
        canvas.side(street_x, rectangle(span, heights), paint)

    def end_wall(span: Span, heights: Span, paint: Paint) -> None:
        canvas.front(near, rectangle(span, heights), paint)

    if rng.random() < 0.55:
        middle, ridge = (street_x + back_x) / 2, top + rng.uniform(2, 4)
        slope = [(street_x, top, near), (street_x, top, far), (middle, ridge, far)]
        slate = Paint(rng.choice([(78, 80, 90), (130, 76, 58)]), materials.BRICK)
        canvas.face([*slope, (middle, ridge, near)], slate)
        canvas.front(near, [(street_x, top), (middle, ridge), (back_x, top)], masonry)
        chimney = (0.8 * street_x + 0.2 * back_x, 0.7 * street_x + 0.3 * back_x)
        end_wall(chimney, (top, ridge + 0.3), masonry)
    canvas.front(near, rectangle(across, (KERB_HEIGHT, top)), masonry, casts=True)
    canvas.shadow([(x, y, far) for x, y in rectangle(across, (0, top))])
    if exposed:
        _draw_facade(end_wall, rng, (min(across), max(across)), top, masonry, detailed=near < 50)
    # A building that straddles the view axis shows no side.
    if (back_x - street_x) * street_x > 0:
        canvas.side(street_x, rectangle(along, (KERB_HEIGHT, top)), masonry, casts=True)
        if near < 85:
            _draw_facade(street_wall, rng, along, top, masonry, detailed=near < 36)


def _draw_facade(
    wall: Wall, rng: Random, span: Span, top: float, masonry: Paint, *, detailed: bool
) -> None:
    start, stop = span
    trim = Paint(rng.choice([tint(WHITE, 0.92), tint(masonry.colour, 1.2)]), materials.PLASTER)
    shade = masonry._replace(colour=tint(masonry.colour, 0.62))
    wall(span, (top - 0.55, top - 0.3), shade)
    wall(span, (top - 0.3, top), trim)
    wall(span, (STOREY + 0.3, STOREY + 0.48), trim)
    wall(span, (KERB_HEIGHT, 0.55), shade)
    wall((start, start + 0.1), (KERB_HEIGHT, top), shade)

    bays = max(1, round((stop - start) / rng.uniform(2.3, 3.2)))
    centres = [start + (bay + 0.5) * (stop - start) / bays for bay in range(bays)]
    half_width, height = rng.uniform(0.45, 0.8), rng.uniform(1.35, 1.8)
    is_shop = rng.random() < 0.5
    for storey in range(is_shop, int(top / STOREY)):
        sill = storey * STOREY + 1.1
        for centre in centres:
            opening = (centre - half_width, centre + half_width)
            _draw_window(wall, rng, opening, (sill, sill + height), trim if detailed else None)
    joinery = Paint(rng.choice(_JOINERY))
    if is_shop:
        _draw_shop(wall, rng, (start + 0.4, stop - 0.4), joinery, detailed=detailed)
    door = rng.choice(centres)
    wall((door - 0.9, door + 0.9), (KERB_HEIGHT, 2.6 if is_shop else 3), trim)
    wall((door - 0.65, door + 0.65), (KERB_HEIGHT, 2.4), joinery)
    wall((door - 0.4, door + 0.4), (1.4, 2.2), Paint((70, 84, 96), GLASS))


def _draw_window(wall: Wall, rng: Random, span: Span, heights: Span, frame: Paint | None) -> None:
    (left, right), (sill, head) = span, heights
    glow = tint(rng.choice(_LAMPLIGHT), rng.uniform(0.4, 1)) if rng.random() < 0.22 else UNLIT
    glass = Paint(tint((58, 72, 88), rng.uniform(0.55, 1.6)), GLASS, glow)
    if frame is None:
        wall(span, heights, glass)
        return
    wall((left - 0.1, right + 0.1), (sill - 0.16, head + 0.12), frame)
    wall(span, heights, glass)
    if rng.random() < 0.3:
        wall(span, (head - rng.uniform(0.3, 0.8), head), Paint((168, 162, 148), glow=glow))
    middle, transom = (left + right) / 2, (sill + 2 * head) / 3
    wall((middle - 0.02, middle + 0.02), heights, frame)
    wall(span, (transom - 0.015, transom + 0.015), frame)


def _draw_shop(wall: Wall, rng: Random, span: Span, joinery: Paint, *, detailed: bool) -> None:
    start, stop = span
    wall(span, (KERB_HEIGHT, 3.35), joinery)
    glow = tint(rng.choice(_LAMPLIGHT), 0.55) if rng.random() < 0.45 else UNLIT
    panes = max(1, round((stop - start) / 2.2))
    pitch = (stop - start) / panes
    for pane in range(panes):
        left = start + pane * pitch + 0.14
        wall((left, left + pitch - 0.28), (0.7, 2.55), Paint((72, 84, 92), GLASS, glow))
        for _ in range(2 * detailed):
            at = left + rng.uniform(0.1, 0.6) * pitch
            goods = Paint(tint(rng.choice(_JOINERY), 1.5), materials.CLOTH, tint(glow, 0.4))
            wall((at, at + 0.2 * pitch), (0.7, rng.uniform(1, 1.8)), goods)
    if detailed:
        lettering = Paint(WHITE, glow=tint(glow, 1.7))
        for letter in range(int((stop - start) * 0.55 / 0.42)):
            at = start + 0.22 * (stop - start) + 0.42 * letter
            if rng.random() < 0.85:
                wall((at, at + 0.24), (2.82, rng.choice([3.04, 3.04, 3.16])), lettering)
