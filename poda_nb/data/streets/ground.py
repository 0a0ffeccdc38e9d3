"""The road, its markings, and the pavements."""

from dataclasses import dataclass
from random import Random

from poda_nb.data.streets import materials
from poda_nb.data.streets.canvas import Canvas, Span, ellipse, rectangle
from poda_nb.data.streets.materials import WHITE, Paint, tint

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
    canvas.level(0, everywhere, Paint(asphalt, materials.ASPHALT))
    for _ in range(6):
        x, z = rng.choice(road.lanes)[0] + rng.uniform(-1.5, 0.5), rng.uniform(4, 40)
        repair = rectangle((x, x + rng.uniform(0.6, 1.6)), (z, z + rng.uniform(1, 8)))
        canvas.level(0, repair, Paint(tint(asphalt, rng.uniform(0.87, 1.1)), materials.ASPHALT))
    manhole = ellipse(rng.uniform(-2, 2), rng.uniform(5, 20), 0.35, 0.35)
    canvas.level(0, manhole, Paint(tint(asphalt, 0.65), materials.BARK))
    _draw_markings(canvas, rng, road)

    canvas.begin("pavement")
    stone = tint(rng.choice([(160, 155, 146), (146, 146, 148), (160, 140, 126)]), grey / 400 + 0.72)
    kerbstone = Paint(tint(stone, 1.15), materials.KERBSTONE)
    kerb_face = Paint(tint(stone, 0.72), materials.PLASTER)
    for side in road.sides:
        width = (side.kerb, side.outward * WORLD_EDGE)
        for block in reversed(road.blocks):
            canvas.level(KERB_HEIGHT, rectangle(width, block), Paint(stone, materials.SLABS))
            edging = (side.kerb, side.kerb + 0.2 * side.outward)
            canvas.level(KERB_HEIGHT, rectangle(edging, block), kerbstone)
            canvas.side(side.kerb, rectangle(block, (0, KERB_HEIGHT)), kerb_face)
        canvas.front(road.junction[1], rectangle(width, (0, KERB_HEIGHT)), kerb_face)


def _draw_markings(canvas: Canvas, rng: Random, road: Road) -> None:
    white = Paint(tint(WHITE, rng.uniform(0.75, 0.95)), materials.WORN_PAINT)
    edge = rng.choice([white, Paint((200, 170, 70), materials.WORN_PAINT)])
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
