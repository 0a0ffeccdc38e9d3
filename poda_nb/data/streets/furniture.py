"""Lamps, signs, traffic lights, bollards and fences."""

from random import Random

from poda_nb.data.streets import materials
from poda_nb.data.streets.canvas import Canvas, Span, ellipse, rectangle, stroke
from poda_nb.data.streets.ground import KERB_HEIGHT
from poda_nb.data.streets.materials import RUBBER, STEEL, WHITE, Colour, Paint, tint

_RED, _BLUE = Paint((200, 36, 36)), Paint((30, 80, 176))
_BLACK, _WHITE = Paint(RUBBER), Paint(WHITE)
POLE_COLOURS = [STEEL, (104, 108, 112), (44, 48, 50), (44, 66, 56)]
FENCE_PAINTS = [
    Paint((36, 38, 40)),
    Paint((140, 144, 146)),
    Paint((206, 204, 194)),
    Paint((124, 92, 62), materials.BOARDS),
    Paint((62, 88, 76), materials.BOARDS),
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
    if paint.texture == materials.BOARDS:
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
