"""What stands still: the road and its pavements, buildings, plants and street furniture."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from poda_nb.data.streets.canvas import (
    ASHLAR,
    ASPHALT,
    BARK,
    BOARDS,
    BRICK,
    CLOTH,
    FOLIAGE,
    GLASS,
    KERBSTONE,
    PLASTER,
    RUBBER,
    SLABS,
    STEEL,
    UNLIT,
    WHITE,
    WORN_PAINT,
    Canvas,
    Colour,
    Outline,
    Paint,
    Span,
    ellipse,
    rectangle,
    stroke,
    tint,
)

LANE_WIDTH = 3.2
KERB_HEIGHT = 0.12
WORLD_EDGE = 300.0


@dataclass(frozen=True)
class Roadside:
    outward: int  # −1 on the left, +1 on the right
    kerb: float  # x of the road's edge
    frontage: float  # x of the pavement's far edge
    has_parking: bool


@dataclass(frozen=True)
class Road:
    lanes: list[tuple[float, bool]]  # x of the centre, and whether its traffic is oncoming
    sides: tuple[Roadside, Roadside]
    junction: Span  # z range of the cross street
    end: float  # z of the buildings that close the view

    @property
    def blocks(self) -> tuple[Span, Span]:
        """The z ranges before and after the junction."""
        return (0, self.junction[0]), (self.junction[1], self.end)


def plan_road(rng: Random) -> Road:
    count = rng.choice([2, 2, 2, 3])
    own = rng.randrange(count)
    drift = rng.uniform(-0.4, 0.4)
    # Sitting in an outer lane decides which side people drive on, so both occur.
    oncoming = count - 1 if own == 0 else 0
    lanes = [(drift + (lane - own) * LANE_WIDTH, lane == oncoming) for lane in range(count)]

    def roadside(outward: int, lane_centre: float) -> Roadside:
        has_parking = rng.random() < 0.35
        kerb = lane_centre + outward * (LANE_WIDTH / 2 + 0.4 + 1.9 * has_parking)
        return Roadside(outward, kerb, kerb + outward * rng.uniform(2.4, 4.6), has_parking)

    junction = rng.uniform(13, 55)
    sides = roadside(-1, lanes[0][0]), roadside(1, lanes[-1][0])
    return Road(lanes, sides, (junction, junction + rng.uniform(7, 10)), rng.uniform(95, 150))


def draw_ground(canvas: Canvas, rng: Random, road: Road) -> None:
    grey = rng.uniform(72, 116)
    asphalt = (grey, grey, grey * rng.uniform(0.98, 1.07))
    canvas.begin("road")
    everywhere = rectangle((-WORLD_EDGE, WORLD_EDGE), (0, WORLD_EDGE))
    canvas.level(0, everywhere, Paint(asphalt, ASPHALT))
    for _ in range(6):
        x, z = rng.choice(road.lanes)[0] + rng.uniform(-1.5, 0.5), rng.uniform(4, 40)
        repair = rectangle((x, x + rng.uniform(0.6, 1.6)), (z, z + rng.uniform(1, 8)))
        canvas.level(0, repair, Paint(tint(asphalt, rng.uniform(0.87, 1.1)), ASPHALT))
    manhole = ellipse(rng.uniform(-2, 2), rng.uniform(5, 20), 0.35, 0.35)
    canvas.level(0, manhole, Paint(tint(asphalt, 0.65), BARK))
    _draw_markings(canvas, rng, road)

    canvas.begin("pavement")
    stone = tint(rng.choice([(160, 155, 146), (146, 146, 148), (160, 140, 126)]), grey / 400 + 0.72)
    kerbstone = Paint(tint(stone, 1.15), KERBSTONE)
    kerb_face = Paint(tint(stone, 0.72), PLASTER)
    for side in road.sides:
        width = (side.kerb, side.outward * WORLD_EDGE)
        for block in reversed(road.blocks):
            canvas.level(KERB_HEIGHT, rectangle(width, block), Paint(stone, SLABS))
            edging = (side.kerb, side.kerb + 0.2 * side.outward)
            canvas.level(KERB_HEIGHT, rectangle(edging, block), kerbstone)
            canvas.side(side.kerb, rectangle(block, (0, KERB_HEIGHT)), kerb_face)
        canvas.front(road.junction[1], rectangle(width, (0, KERB_HEIGHT)), kerb_face)


def _draw_markings(canvas: Canvas, rng: Random, road: Road) -> None:
    white = Paint(tint(WHITE, rng.uniform(0.75, 0.95)), WORN_PAINT)
    edge = rng.choice([white, Paint((200, 170, 70), WORN_PAINT)])
    dash, phase = rng.choice([2, 3, 4.5]), rng.uniform(0, 6)
    crossing = (road.junction[0] - 4, road.junction[0] - 1)
    for centre, _ in road.lanes[1:]:
        x = centre - LANE_WIDTH / 2
        for index in range(14):
            z = index * 6 + phase
            if not crossing[0] - dash - 1 < z < road.junction[1]:
                canvas.level(0, rectangle((x - 0.06, x + 0.06), (z, z + dash)), white)
    for side in road.sides:
        for inset in [2.1] if side.has_parking else rng.choice([[0.3], [0.25, 0.45]]):
            x = side.kerb - side.outward * inset
            for block in road.blocks:
                line = rectangle((x - 0.04, x + 0.04), block)
                canvas.level(0, line, white if side.has_parking else edge)

    left, right = (side.kerb for side in road.sides)
    if rng.random() < 0.6:
        for stripe in range(int(right - left - 0.3)):
            x = left + 0.5 + stripe
            canvas.level(0, rectangle((x, x + 0.5), crossing), white)
    if rng.random() < 0.4:
        x = min((centre for centre, _ in road.lanes), key=abs)
        z = crossing[0] - 4.5
        half = [(0.08, 0.0), (0.08, 2.0), (0.35, 2.0), (0.0, 3.4)]
        arrow = half + [(-across, ahead) for across, ahead in reversed(half)]
        canvas.level(0, [(x + across, z + ahead) for across, ahead in arrow], white)


# Paints a rectangle on one wall, given its span along the wall and its span in height.
Wall = Callable[[Span, Span, Paint], None]

STOREY = 3.1
_WALLS = [
    Paint((150, 84, 64), BRICK),
    Paint((122, 78, 64), BRICK),
    Paint((182, 154, 112), BRICK),
    Paint((196, 182, 152), ASHLAR),
    Paint((150, 150, 148), ASHLAR),
    Paint((222, 216, 200), PLASTER),
    Paint((212, 186, 140), PLASTER),
    Paint((192, 156, 140), PLASTER),
    Paint((160, 174, 180), PLASTER),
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
        slate = Paint(rng.choice([(78, 80, 90), (130, 76, 58)]), BRICK)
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
    trim = Paint(rng.choice([tint(WHITE, 0.92), tint(masonry.colour, 1.2)]), PLASTER)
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
            goods = Paint(tint(rng.choice(_JOINERY), 1.5), CLOTH, tint(glow, 0.4))
            wall((at, at + 0.2 * pitch), (0.7, rng.uniform(1, 1.8)), goods)
    if detailed:
        lettering = Paint(WHITE, glow=tint(glow, 1.7))
        for letter in range(int((stop - start) * 0.55 / 0.42)):
            at = start + 0.22 * (stop - start) + 0.42 * letter
            if rng.random() < 0.85:
                wall((at, at + 0.24), (2.82, rng.choice([3.04, 3.04, 3.16])), lettering)


_GREENS = [(70, 102, 46), (56, 88, 50), (92, 116, 52), (48, 76, 44), (122, 116, 52)]
_SPOKES = [(math.cos(step * math.pi / 8), math.sin(step * math.pi / 8)) for step in range(16)]


def draw_tree(canvas: Canvas, rng: Random, x: float, z: float, radius: float) -> None:
    canvas.begin("tree", floor=KERB_HEIGHT)
    fork, half_height = rng.uniform(2.3, 3.2), radius * rng.uniform(0.95, 1.35)
    middle, girth = fork + 0.9 * half_height, 0.06 * radius + 0.04
    bark = Paint(tint((82, 68, 54), rng.uniform(0.7, 1.2)), BARK)
    trunk = [(-girth, KERB_HEIGHT), (girth, KERB_HEIGHT), (0.6 * girth, fork), (-0.6 * girth, fork)]
    canvas.front(z, [(x + across, y) for across, y in trunk], bark, casts=True)
    for lean in (-0.55, 0.05, 0.5):
        canvas.front(z, stroke((x, fork - 0.2), (x + lean * radius, middle), 0.7 * girth), bark)

    green = rng.choice(_GREENS)
    canvas.front(z, _clump(rng, x, middle, 0.8 * radius), Paint(tint(green, 0.55), FOLIAGE))
    count, size = (52, 0.26) if z < 32 else (18, 0.42)
    for index in range(count):
        bearing, reach = rng.uniform(0, math.tau), 0.85 * math.sqrt(rng.random())
        across, up = reach * math.cos(bearing), reach * math.sin(bearing)
        centre_x, centre_y = x + across * radius, middle + up * half_height
        outline = _clump(rng, centre_x, centre_y, radius * size * rng.uniform(0.7, 1.3))
        light = 0.7 + 0.35 * index / count + 0.3 * up + 0.2 * across * canvas.sun[0]
        paint = Paint(tint(green, light + rng.uniform(-0.08, 0.12)), FOLIAGE)
        canvas.front(z - 0.4 * index / count, outline, paint)
        if index < 12:
            patch = _clump(rng, centre_x, z + rng.uniform(-0.6, 0.6) * radius, 0.45 * radius)
            canvas.shadow([(patch_x, centre_y, patch_z) for patch_x, patch_z in patch])
    canvas.contact_shadow(ellipse(x, z, 2 * girth, 2 * girth))


def draw_hedge(canvas: Canvas, rng: Random, x: float, along: Span) -> None:
    canvas.begin("tree", floor=KERB_HEIGHT)
    green, radius = rng.choice(_GREENS), rng.uniform(0.9, 1.4)
    z = along[1]
    while z > max(along[0], 4):
        for height, light in ((0.7, 0.75), (1.4, 1.05)):
            paint = Paint(tint(green, light * rng.uniform(0.8, 1.15)), FOLIAGE)
            bush = _clump(rng, x, height * radius, radius * rng.uniform(0.8, 1))
            canvas.front(z, [(across, max(y, KERB_HEIGHT)) for across, y in bush], paint)
        z -= 0.5 + z / 25


def _clump(rng: Random, x: float, y: float, radius: float) -> Outline:
    reaches = [radius * (0.6 + 0.55 * rng.random()) for _ in _SPOKES]
    return [(x + reach * cos, y + reach * sin) for reach, (cos, sin) in zip(reaches, _SPOKES)]


_RED, _BLUE = Paint((200, 36, 36)), Paint((30, 80, 176))
_BLACK, _WHITE = Paint(RUBBER), Paint(WHITE)
POLE_COLOURS = [STEEL, (104, 108, 112), (44, 48, 50), (44, 66, 56)]
FENCE_PAINTS = [
    Paint((36, 38, 40)),
    Paint((140, 144, 146)),
    Paint((206, 204, 194)),
    Paint((124, 92, 62), BOARDS),
    Paint((62, 88, 76), BOARDS),
]


def draw_pole(
    canvas: Canvas, x: float, z: float, height: float, radius: float, colour: Colour
) -> None:
    canvas.begin("pole", floor=KERB_HEIGHT)
    upright = (KERB_HEIGHT, height)
    canvas.front(z, rectangle((x - radius, x + radius), upright), Paint(colour), casts=True)
    lit_edge = x + (radius if canvas.sun[0] > 0 else -radius)
    canvas.front(z, rectangle(((x + lit_edge) / 2, lit_edge), upright), Paint(tint(colour, 1.3)))
    base = rectangle((x - 1.4 * radius, x + 1.4 * radius), (KERB_HEIGHT, 0.18 * height + 0.1))
    canvas.front(z, base, Paint(tint(colour, 0.85)))


def draw_lamp(
    canvas: Canvas, x: float, z: float, height: float, reach: float, colour: Colour
) -> None:
    draw_pole(canvas, x, z, height, 0.085, colour)
    head_x, head_y = x + reach, height + 0.35
    canvas.front(z, stroke((x, height), (head_x, head_y), 0.09), Paint(colour), casts=True)
    canvas.front(z, ellipse(head_x, head_y, 0.42, 0.12), Paint(colour))
    canvas.front(z, ellipse(head_x, head_y - 0.1, 0.3, 0.1), Paint(WHITE, glow=(255, 235, 180)))
    if z < 80:
        canvas.lamps.append((head_x, head_y - canvas.eye_height, z))


def draw_sign(canvas: Canvas, rng: Random, x: float, z: float) -> None:
    y, size = rng.uniform(2.4, 3), rng.uniform(0.36, 0.5)
    draw_pole(canvas, x, z, y, 0.05, rng.choice(POLE_COLOURS))
    canvas.begin("sign", instance=True, floor=KERB_HEIGHT)

    def bar(across: Span, up: Span, paint: Paint) -> None:
        corners = rectangle(across, up)
        canvas.front(z, [(x + size * right, y + size * rise) for right, rise in corners], paint)

    def triangle(scale: float, paint: Paint) -> None:
        corners = [(-1.15, -0.66), (1.15, -0.66), (0, 1.33)]
        canvas.front(z, [(x + scale * right, y + scale * up) for right, up in corners], paint)

    kind = rng.choice(["limit", "no-entry", "ahead", "warning", "directions"])
    if kind == "warning":
        triangle(size, _RED)
        triangle(0.64 * size, _WHITE)
        bar((-0.05, 0.05), (-0.25, 0.4), _BLACK)
    elif kind == "directions":
        bar((-1.4, 1.4), (-1, 1), _WHITE)
        bar((-1.3, 1.3), (-0.9, 0.9), rng.choice([_BLUE, Paint((24, 110, 70))]))
        for line in (-0.55, -0.05, 0.45):
            bar((-1, rng.uniform(0.1, 1)), (line, line + 0.14), _WHITE)
    else:
        canvas.front(z, ellipse(x, y, size, size), _BLUE if kind == "ahead" else _RED, casts=True)
        if kind == "limit":
            canvas.front(z, ellipse(x, y, 0.72 * size, 0.72 * size), _WHITE)
            bar((-0.38, -0.14), (-0.3, 0.3), _BLACK)
            bar((0.1, 0.38), (-0.3, 0.3), _BLACK)
        elif kind == "no-entry":
            bar((-0.7, 0.7), (-0.15, 0.15), _WHITE)
        else:
            bar((-0.1, 0.1), (-0.65, 0), _WHITE)
            triangle(0.42 * size, _WHITE)


def draw_traffic_light(canvas: Canvas, x: float, z: float, lit: int) -> None:
    draw_pole(canvas, x, z, 2.7, 0.065, (60, 62, 66))
    canvas.begin("sign", instance=True, floor=KERB_HEIGHT)  # as in CamVid
    canvas.front(z, rectangle((x - 0.27, x + 0.27), (2.55, 3.8)), Paint(STEEL), casts=True)
    canvas.front(z, rectangle((x - 0.23, x + 0.23), (2.59, 3.76)), _BLACK)
    for index, colour in enumerate([(255, 50, 36), (255, 180, 30), (40, 240, 150)]):
        lens = Paint(colour, glow=colour) if index == lit else Paint(tint(colour, 0.25))
        canvas.front(z, ellipse(x, 3.53 - 0.35 * index, 0.13, 0.13), lens)


def draw_fence(canvas: Canvas, x: float, along: Span, height: float, paint: Paint) -> None:
    """Solid boarding or open railings, as the paint suggests."""
    canvas.begin("fence", floor=KERB_HEIGHT)
    near, far = along
    if paint.texture == BOARDS:
        canvas.side(x, rectangle(along, (KERB_HEIGHT, height)), paint, casts=True)
        paint, pitch = Paint(tint(paint.colour, 0.7)), 2.0
    else:
        pitch = 0.24 if near < 30 else 0.6
    for rail in (0.25, height - 0.14):
        canvas.side(x, rectangle(along, (rail, rail + 0.06)), paint, casts=True)
    count = max(1, round((far - near) / pitch))
    for index in range(count, -1, -1):
        z = near + (far - near) * index / count
        half = 0.04 if index % 8 == 0 or pitch > 1 else 0.01
        canvas.front(z, rectangle((x - half, x + half), (KERB_HEIGHT, height)), paint)
