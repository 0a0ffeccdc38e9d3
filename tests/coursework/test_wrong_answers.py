"""Each solution with one typical mistake put in."""

import pytest
import torch
from otter.test_files import ExceptionTestFile

from poda_nb.report.evidence import Difference
from poda_nb.report.verdicts import VERDICTS, verdict_for
from poda_nb.tools.coursework.answers import Submission
from poda_nb.tools.coursework.marking import mark

# (assignment, question): {mistake: (the solution's text, its replacement, part of the hint)}
VISIBLE = {
    ("pin", "style"): {
        "statistics over the batch": (
            "features.flatten(2)",
            "features.transpose(0, 1).flatten(1)[None]",
            "over the batch",
        ),
        "the batch's statistics for every image": (
            "features.flatten(2)",
            "features.transpose(0, 1).flatten(1).expand(len(features), -1, -1)",
            "over the batch",
        ),
        "biased variance": ("var(2)", "var(2, correction=0)", "biased"),
        "variance for deviation": ("1e-5).sqrt()", "1e-5)", "square root"),
    },
    ("pin", "restyle"): {
        "no ReLU": (".relu()", "", "ReLU"),
        "own mean left in": ("(features - own_mean)", "features", "own style"),
    },
    ("pin", "distance"): {"similarity": ("1 - cosine_sim", "cosine_sim", "1 minus")},
    ("pin", "mining"): {
        "features not detached": ("features.detach()", "features", "detach them"),
        "only the start detached": (
            "features = features.detach()\n    mean, std = (part.",
            "mean, std = (part.detach().",
            "detach them",
        ),
        "styles not detached": ("mean.detach(), std.detach()", "mean, std", "Detach what"),
        "losses not detached": ("losses.detach()", "losses", "Detach what"),
        "mean loss": ("losses.sum() / 16", "losses.mean()", "not by N"),
    },
    ("ablation", "design"): {
        "no unmined arm": ('["no-prompt", "wrong', '["wrong', "swaps styles"),
        "no irrelevant prompt": ('"wrong-prompt", "poda"]', '"poda"]', "not towards night"),
        "no tuning split": ("[TUNE, TEST],", "[TEST],", "will choose"),
    },
    ("ablation", "interval"): {
        "unpaired": ("differences.std()", "(first.var() + second.var()) ** 0.5", "unpaired"),
        "normal quantile": ("stats.t.ppf(0.975, n - 1)", "1.96", "Student's t"),
        "biased deviation": ("differences.std()", "differences.std(ddof=0)", "n - 1"),
        "one tail": ("0.975", "0.95", "each tail"),
    },
    ("ablation", "gain"): {
        "against source-only": ("== rival", '== "source-only"', "here 'control'"),
        "a control with steps": (".fillna(steps)", "", "no step count"),
    },
    ("ablation", "choice"): {
        "on the test split": ("== TUNE", "== TEST", "test split"),
        "on all night frames": ("== TUNE", "!= DAY", "test split"),
    },
    ("ablation", "verdict"): {
        "by the mean": ("if low > 0", "if low + high > 0", "both zero and a large gain"),
        "never absent": ('"absent here" if', '"open" if', "no large gain"),
    },
    ("warp", "saliency"): {
        "x and y swapped": ("left, top, right, bottom", "top, left, bottom, right", "swapped")
    },
    ("warp", "curves"): {
        "marginals swapped": (
            "sum(0), size[1]), along(saliency.sum(1)",
            "sum(1), size[1]), along(saliency.sum(0)",
            "swapped",
        ),
        "padded with zeros": ('"reflect"', '"constant"', "Mirror"),
    },
    ("warp", "sampling"): {
        "x and y swapped": ("x[None], y[:, None]", "y[:, None], x[None]", "swapped"),
        "corners not aligned": (
            "points, align_corners=True",
            "points, align_corners=False",
            "Align",
        ),
    },
    ("warp", "inverse"): {
        "the forward map": ("    above = ", "    return curve\n    above = ", "forward map"),
        "negated displacement": (
            "    above = ",
            "    return 2 * wanted - curve\n    above = ",
            "Negating",
        ),
    },
    ("warp", "unwarping"): {
        "warped twice": (
            "inverse_of(x, width), inverse_of(y, height)",
            "x[::2], y[::2]",
            "inverse",
        ),
        "never warped": ("backbone(read_at(images, x, y))", "backbone(images)", "warped image"),
    },
    ("own_condition", "condition"): {
        "unseeded": ("image.shape, generator=generator", "image.shape", "`generator`"),
        "no change": ("changed.clamp(0, 1)", "image", "too faint"),
        "out of range": ("changed.clamp(0, 1)", "3 * changed", "Clamp"),
    },
    ("own_condition", "prompt"): {
        "the book's": ("driving under water", "Driving at night.", "the book's"),
    },
    ("own_condition", "confusion"): {
        "transposed": ("view(count, count)", "view(count, count).T", "Rows"),
        "unlabelled pixels": ("label != 255", "label >= 0", "255"),
    },
    ("own_condition", "miou"): {
        "mean over frames": (
            "    matrix = ",
            "    if len(labels) > 1:\n"
            "        each = [mean_iou([p], [t], count) for p, t in zip(predictions, labels)]\n"
            "        return sum(each) / len(each)\n    matrix = ",
            "each frame",
        ),
    },
    ("own_condition", "arms"): {
        "source-only as control": ('method="control"', 'method="source-only"', "no control"),
        "control on another seed": ('mine.but(method="c', 'base.but(method="c', "same seed"),
        "a placebo with PØDA's recipe": (", **mixing, **mining", ", **mixing", "`mining_steps`"),
    },
}

HIDDEN = {
    ("pin", "style"): {"no floor": (" + 1e-5", "", "1e-5")},
    ("pin", "restyle"): {"detached": (".relu()", ".relu().detach()", "not detach")},
    ("pin", "mining"): {
        "gradients add up": ("descent.zero_grad()", "pass", "zero_grad"),
        "no clamp": ("std.clamp_(min=0)", "pass", "negative"),
        "no weight decay": ("weight_decay=1e-4", "weight_decay=0", "weight decay"),
    },
    ("ablation", "interval"): {
        "by position": ("first - second", "first - second.values", "by seed")
    },
    ("ablation", "design"): {"other seeds": ("list(seeds)", "[0, 1]", "`seeds`")},
    ("ablation", "gain"): {
        "every step count": (
            'rows[rows["mining_steps"].fillna(steps) == steps]',
            "rows",
            "same step",
        )
    },
    ("ablation", "choice"): {
        "the best seed": (".mean().idxmax", ".max().idxmax", "means over"),
        "with the placebo": (' & (scores["method"] == "poda")', "", "rows alone"),
    },
    ("ablation", "verdict"): {"the whole gain": ("published / 2", "published", "half")},
    ("own_condition", "arms"): {
        "a recipe typed in": ('mine.settings["style_mixing"]', "True", "`style_mixing`")
    },
    ("warp", "saliency"): {"unequal masses": ("bump / bump.sum()", "bump", "sum of 1")},
    ("warp", "curves"): {"wrong kernel": ("offsets / 13", "offsets / 10", "width")},
    ("own_condition", "condition"): {
        "mirrored": ("changed.clamp(0, 1)", "changed.clamp(0, 1).flip(2)", "labels"),
        "blank": ("changed.clamp(0, 1)", "0 * changed.abs()", "labels"),
    },
    ("own_condition", "confusion"): {"overflow": ("].long()", "]", "overflows")},
    ("own_condition", "miou"): {
        "absent classes count": (".nanmean()", ".nan_to_num().mean()", "neither present"),
    },
}

# For each question that others build on, those others.
LATER = {
    "style": ["restyle", "mining"],
    "restyle": ["mining"],
    "distance": ["mining"],
    "interval": ["gain"],
    "sampling": ["unwarping"],
    "inverse": ["unwarping"],
    "confusion": ["miou"],
}
# `style_of` gives N×C×1×1, and the later answers rely on that.
KEEPDIM = (
    "positions.mean(2), (positions.var(2) + 1e-5).sqrt()",
    "features.mean((2, 3), keepdim=True), (features.var((2, 3), keepdim=True) + 1e-5).sqrt()",
    "(part[..., None, None] for part in style_of(features))",
    "style_of(features)",
    "restyle(features, mean, std)), text",
    "restyle(features, mean.flatten(1), std.flatten(1))), text",
)

BORROWED = [
    ("pin", "style", "style_of = poda_nb.channel_statistics"),
    ("pin", "restyle", "from poda_nb import pin as mine_too\nrestyle = lambda *a: mine_too(*a)"),
    (
        "ablation",
        "interval",
        "from poda_nb.report import paired\n"
        "paired_interval = lambda a, b: list(vars(paired(a, b)).values())[:3]",
    ),
    (
        "warp",
        "curves",
        "def curves_of(saliency, size):\n"
        "    warp = poda_nb.Warp.of(saliency[None], size)\n"
        "    return warp.x[0], warp.y[0]",
    ),
    (
        "own_condition",
        "confusion",
        "from poda_nb.tasks.scores import confusion_matrix as count_pixels",
    ),
]


def cases(*tables, among=None):
    return pytest.mark.parametrize(
        ("name", "question", "right", "wrong", "hint"),
        [
            pytest.param(*where, *change, id=f"{where[1]}: {label}")
            for mistakes in tables
            for where, changes in mistakes.items()
            for label, change in changes.items()
            if among is None or where[1] in among
        ],
    )


def changed(cells, *texts):
    """`texts` are in pairs: what the notebook says, and what takes its place."""
    for right, wrong in zip(texts[::2], texts[1::2], strict=True):
        assert sum(right in cell for cell in cells) == 1
        cells = [cell.replace(right, wrong) for cell in cells]
    return cells


def before_check(question, code):
    return f'grader.check("{question}")', f'{code}\ngrader.check("{question}")'


@pytest.fixture
def lost(assignments, solved):
    """The marks that each question loses, and its hints, once the solution is changed."""

    def run(name, *texts, questions=None, more=()):
        assignment, cells = assignments[name], [*changed(solved[name], *texts), *more]
        checks = {q: assignment.checks[q] for q in questions or assignment.checks}
        return {
            question: (missed, " ".join(result["hints"]))
            for question, result in mark(checks, cells).items()
            if (missed := assignment.automatic_marks[question] - result["marks"])
        }

    return run


@cases(VISIBLE)
def test_the_student_is_shown_a_hint(name, question, right, wrong, hint, student_copies, solved):
    visible = (student_copies / name / "tests" / f"{question}.py").read_text("utf-8")
    result = mark({question: visible}, changed(solved[name], right, wrong))[question]
    assert hint in " ".join(result["hints"])


@cases(HIDDEN)
def test_a_hidden_check_takes_a_mark_and_says_why(name, question, right, wrong, hint, lost):
    _, hints = lost(name, right, wrong, questions=[question])[question]
    assert hint in hints and "assert" not in hints


@cases(VISIBLE, HIDDEN, among=LATER)
def test_a_slip_costs_nothing_in_a_later_question(name, question, right, wrong, hint, lost):
    assert lost(name, right, wrong, questions=LATER[question]) == {}


@pytest.mark.parametrize(
    ("name", "question", "label"),
    [
        ("pin", "style", "biased variance"),
        ("pin", "restyle", "no ReLU"),
        ("pin", "distance", "similarity"),
        ("ablation", "interval", "normal quantile"),
        ("own_condition", "confusion", "transposed"),
    ],
)
def test_the_hidden_check_does_not_charge_a_visible_slip_again(name, question, label, lost):
    right, wrong, _ = VISIBLE[name, question][label]
    assert lost(name, right, wrong, questions=[question])[question][0] == 1


def test_a_second_slip_gets_its_own_hint(lost):
    first = VISIBLE["pin", "style"]["variance for deviation"][:2]
    found = lost("pin", *first, ".relu()", "", questions=["restyle", "mining"])
    assert found == {"restyle": (1, "Apply the ReLU last.")}


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("positions = (features", "cannot read the cell that defines `style_of`"),
        ("return", "returns nothing yet"),
        ("raise SystemExit", "exits Python"),
        ("torch.set_grad_enabled(False)\n    return", "returns nothing yet"),
    ],
)
def test_a_broken_first_answer_costs_only_its_own_marks(code, hint, lost):
    found = lost("pin", "positions = features.flatten(2)", code)
    assert list(found) == ["style"] and hint in found["style"][1]
    assert torch.is_grad_enabled()


def test_an_endless_answer_costs_only_its_own_marks(assignments, solved):
    checks = {q: assignments["ablation"].checks[q] for q in ("design", "verdict")}
    cells = changed(solved["ablation"], "    return {\n", "    while True: pass\n    return {\n")
    cells = [cell for cell in cells if cell.startswith(("def design", "def verdict"))]
    found = mark(checks, cells, seconds=0.5)
    assert (found["design"]["marks"], found["verdict"]["marks"]) == (0, 2)
    assert "never end" in found["design"]["hints"][0]


def test_a_later_question_never_enters_an_endless_answer(lost):
    endless = ("    above = ", "    while True: pass\n    above = ")
    assert lost("warp", *endless, questions=["unwarping"]) == {}


def test_slips_that_cancel_out_are_charged_once(lost):
    found = lost("pin", "1e-5).sqrt()", "1e-5)", "/ own_std", "/ own_std.sqrt()")
    assert "restyle" not in found and "square root" in found["style"][1]


def test_keepdim_is_accepted(lost):
    assert lost("pin", *KEEPDIM) == {}


def test_a_slip_beside_keepdim_is_charged_once(lost):
    found = lost("pin", *KEEPDIM, "var((2, 3),", "var((2, 3), correction=0,")
    assert found == {"style": (1, "This variance is biased: use HW - 1.")}


def test_no_scratch_cell_changes_a_mark(lost):
    scratch = [
        "torch.set_grad_enabled(False)\ntorch.set_default_dtype(torch.float64)",
        "cosine_similarity = None\ntorch.optim.SGD = None",
        "def style_of(features):\n    return 0, 1",
        "mine = mine(features, text, clip.embed_features, 2)\ndel restyle",
        "%matplotlib inline\n!true\nthis is no Python",
    ]
    assert lost("pin", *before_check("mining", scratch[0]), more=scratch) == {}


def test_an_answer_keeps_its_helpers_and_constants(lost):
    helpers = (
        "%%time\nfrom math import *\nFLOORS = []\nfor power in [-5]:\n"
        "    FLOORS.append(pow(10, power))\n1 / 0\ndef floor_of():\n    return FLOORS[0]\n"
    )
    texts = ("def style_of(", f"{helpers}def style_of(", "(2) + 1e-5", "(2) + late(floor_of())")
    more = ["late = lambda floor: sqrt(floor**2)", "FLOORS[0] = 1"]
    assert lost("pin", *texts, more=more, questions=["style"]) == {}


def test_an_answer_that_is_mended_and_checked_again_counts(lost, solved):
    right = next(cell for cell in solved["pin"] if cell.startswith("def style_of"))
    more = [right, 'grader.check("style")']
    assert lost("pin", " + 1e-5", "", more=more, questions=["style"]) == {}


def test_the_notebooks_own_checks_blame_no_correct_answer(solved, student_copies):
    cells = changed(solved["pin"], "1e-5).sqrt()", "1e-5)")
    namespace = Submission(cells).namespace("mining", ["mine"])
    before, passed = dict(namespace), {}
    with torch.no_grad():
        for question in ("style", "restyle", "mining"):
            test = ExceptionTestFile.from_file(student_copies / f"pin/tests/{question}.py")
            test.run(namespace)
            passed[question] = test.passed_all
        assert not torch.is_grad_enabled()
    assert passed == {"style": False, "restyle": True, "mining": True}
    assert namespace == before


@pytest.mark.parametrize(("name", "question", "code"), BORROWED, ids=[c[1] for c in BORROWED])
def test_calling_the_package_earns_nothing(name, question, code, lost, assignments):
    found = lost(
        name, *before_check(question, code), questions=[question, *LATER.get(question, ())]
    )
    missed, hints = found.pop(question)
    assert missed == assignments[name].automatic_marks[question]
    assert "Write that step yourself" in hints and found == {}


@pytest.mark.parametrize(
    "effect",
    [
        "1 - image",
        "image**3 * torch.tensor([1, 0.6, 0.1]).view(3, 1, 1)",
        "avg_pool2d(image, 9, 1, 4) * 0.8",
        "image * (torch.rand(image.shape[1:], generator=generator) > 0.3)",
    ],
)
def test_other_conditions_are_accepted(effect, lost):
    assert lost("own_condition", "changed.clamp(0, 1)", effect, questions=["condition"]) == {}


def test_the_assignment_teaches_the_books_verdicts(solved):
    verdict = Submission(solved["ablation"]).namespace("verdict", ["verdict"])["verdict"]
    ends = [(low, high) for low in (-4, 0, 1) for high in (-1, 0, 2, 3, 5) if low < high]
    wanted = [verdict_for(Difference(0, low, high, 5), 6) for low, high in ends]
    assert [verdict(low, high, 6) for low, high in ends] == wanted
    assert set(wanted) == set(VERDICTS)
