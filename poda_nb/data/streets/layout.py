"""Decide what stands where, and draw it from the back forwards."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from poda_nb.data.streets.canvas import Canvas, Span
from poda_nb.data.streets.road_users import draw_car, draw_cyclist, draw_pedestrian
from poda_nb.data.streets.scenery import (
    FENCE_PAINTS,
    KERB_HEIGHT,
    POLE_COLOURS,
    Road,
    Roadside,
    draw_building,
    draw_fence,
    draw_ground,
    draw_hedge,
    draw_lamp,
    draw_pole,
    draw_sign,
    draw_traffic_light,
    draw_tree,
    plan_road,
)

# A distance ahead, and how to draw the thing that stands there.
Prop = tuple[float, Callable[[], None]]


def draw_street(canvas: Canvas, rng: Random) -> None:
    road = plan_road(rng)
    draw_ground(canvas, rng, road)
    storeys, greenery = rng.choice([2, 2, 3, 3, 4]), rng.uniform(0.08, 0.6)
    _draw_skyline(canvas, rng, road, storeys)
    props = [*_traffic(canvas, rng, road), *_junction(canvas, rng, road)]
    for side in road.sides:
        props += _frontage(canvas, rng, road, side, storeys, greenery)
        props += _kerbside(canvas, rng, road, side, greenery)
    for _, draw in sorted(props, key=lambda prop: -prop[0]):
        draw()


def _spaced(rng: Random, span: Span, gaps: Span) -> Iterator[float]:
    position = span[0] + rng.uniform(0, gaps[1]) / 2
    while position < span[1]:
        yield position
        position += rng.uniform(*gaps)


def _clear_of_junction(road: Road, z: float, margin: float = 0.5) -> bool:
    return not road.junction[0] - margin < z < road.junction[1] + margin


def _brought_forward(road: Road, z: float, metres: float) -> float:
    """A sort key for something on the road, which must cover what it is alongside further out.

    Each step inwards (parked car, cyclist, traffic) adds half a car's length.
    """
    beyond = road.junction[1]
    return max(z - metres, beyond + (z - metres) / 1000) if z > beyond else z - metres


def _draw_skyline(canvas: Canvas, rng: Random, road: Road, storeys: int) -> None:
    for left in range(-63, 63, 14):
        height = storeys + rng.randint(0, 3)
        along = (road.end, road.end + 10)
        draw_building(canvas, rng, (left, left + 14), along, height, exposed=abs(left + 7) < 20)
    for x in _spaced(rng, (-110, 110), (7, 16)):
        draw_tree(canvas, rng, x, road.end - 2, rng.uniform(3, 6.5))


def _frontage(
    canvas: Canvas, rng: Random, road: Road, side: Roadside, storeys: int, greenery: float
) -> Iterator[Prop]:
    """Plots behind the pavement. Each sorts by its far end, behind whatever stands beside it."""
    for start, stop in road.blocks:
        count = max(1, round((stop - start) / rng.uniform(9, 14)))
        length = (stop - start) / count
        exposed = True
        for plot in range(count):
            near, far = along = (start + plot * length, start + (plot + 1) * length)
            is_garden = rng.random() < greenery
            setback = rng.uniform(7, 11) if is_garden else rng.uniform(0, 0.5)
            x = side.frontage + side.outward * setback
            across = (x, x + side.outward * rng.uniform(9, 14))
            height = max(1, storeys + rng.randint(-1, 1))
            if far > 6:
                draw = partial(draw_building, canvas, rng, across, along, height, exposed=exposed)
                yield far, draw
            exposed = is_garden
            if not is_garden:
                continue
            for z in _spaced(rng, (max(near + 1, 6), far - 1), (5, 9)):
                x = side.frontage + side.outward * rng.uniform(2.5, 4)
                # Keyed just short of the plot's end, to keep it behind the hedge and the fence.
                key = far - 0.02 + 0.01 * (z - near) / length
                yield key, partial(draw_tree, canvas, rng, x, z, rng.uniform(2.2, 3.6))
            yield far - 0.03, partial(draw_hedge, canvas, rng, side.frontage + side.outward, along)
            paint, top = rng.choice(FENCE_PAINTS), rng.uniform(1.2, 1.9)
            if near < 70:
                draw = partial(draw_fence, canvas, side.frontage, along, top, paint)
                yield far - 0.04, draw


def _kerbside(
    canvas: Canvas, rng: Random, road: Road, side: Roadside, greenery: float
) -> Iterator[Prop]:
    def spots(span: Span, gaps: Span, margin: float = 0.5) -> list[float]:
        return [z for z in _spaced(rng, span, gaps) if _clear_of_junction(road, z, margin)]

    edge = side.kerb + 0.45 * side.outward
    colour, height = rng.choice(POLE_COLOURS), rng.uniform(5, 7)
    for z in spots((7, 90), (17, 24)):
        yield z, partial(draw_lamp, canvas, edge, z, height, -1.3 * side.outward, colour)
    for z in spots((7, 55), (9, 28)):
        yield z, partial(draw_sign, canvas, rng, edge + 0.2 * side.outward, z)
    if rng.random() < 0.2 + 0.6 * greenery:
        for z in spots((11, 75), (10, 18)):
            x = edge + 0.4 * side.outward
            yield z, partial(draw_tree, canvas, rng, x, z, rng.uniform(1.5, 2.4))

    barrier, x = rng.random(), side.kerb + 0.2 * side.outward
    if barrier < 0.35 and not side.has_parking:
        paint, start = rng.choice(FENCE_PAINTS[:2]), rng.uniform(5, 14)
        # Short panels, so that each sorts correctly against the people behind it.
        for z in spots((start, start + 12), (2, 2), margin=2.5):
            yield z, partial(draw_fence, canvas, x, (z, z + 2), 1.15, paint)
    elif barrier < 0.55:
        for z in spots((5, 28), (2.5, 2.5)):
            yield z, partial(draw_pole, canvas, x, z, 1.05, 0.06, colour)

    for z in spots((6, 50), (1, rng.uniform(7, 22))):
        x = rng.uniform(edge + 0.4 * side.outward, side.frontage - 0.5 * side.outward)
        sideways = rng.random() < 0.25
        yield z, partial(draw_pedestrian, canvas, rng, x, KERB_HEIGHT, z, sideways=sideways)
    if side.has_parking:
        x, heading = side.kerb - 1.05 * side.outward, (0, rng.choice([-1, 1]))
        for z in spots((7, 65), (5.4, 10), margin=5):
            key = _brought_forward(road, z, 2.4)
            yield key, partial(draw_car, canvas, rng, x, z, heading, parked=True)
    if rng.random() < 0.6:
        x = side.kerb - side.outward * (0.5 + 2 * side.has_parking)
        for z in spots((6, 30), (5, 26)):
            key = _brought_forward(road, z, 4.8)
            yield key, partial(draw_cyclist, canvas, rng, x, z, sideways=False)


def _traffic(canvas: Canvas, rng: Random, road: Road) -> Iterator[Prop]:
    for centre, oncoming in road.lanes:
        heading = (0, -1 if oncoming else 1)
        for z in _spaced(rng, (10 if abs(centre) < 1 else 6.5, 85), (7, rng.uniform(18, 55))):
            if _clear_of_junction(road, z, margin=3):
                x = centre + rng.uniform(-0.15, 0.15)
                key = _brought_forward(road, z, 7.2)
                yield key, partial(draw_car, canvas, rng, x, z, heading, parked=False)


def _junction(canvas: Canvas, rng: Random, road: Road) -> Iterator[Prop]:
    near, far = road.junction
    left, right = (side.kerb for side in road.sides)
    if rng.random() < 0.65:
        lit = rng.randrange(3)
        for x in (left - 0.4, right + 0.4):
            yield near - 1, partial(draw_traffic_light, canvas, x, near - 1, lit)
    for z, direction in ((near + 2.8, 1), (far - 1.6, -1)):
        if rng.random() < 0.55:
            x = rng.uniform(left - 4, right + 4)
            yield z, partial(draw_car, canvas, rng, x, z, (direction, 0), parked=False)
    if rng.random() < 0.4:
        z = near + 1
        yield z, partial(draw_cyclist, canvas, rng, rng.uniform(left, right), z, sideways=True)
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        x, z = rng.uniform(left, right), near + rng.uniform(-0.5, 0.5)
        yield z, partial(draw_pedestrian, canvas, rng, x, 0, z, sideways=True)
