"""Each solution with one typical mistake put in. The checks need only its functions."""

import pytest

from poda_nb.tools.coursework.assignments import all_assignments
from poda_nb.tools.coursework.checks import mark

ASSIGNMENTS = all_assignments()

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
        "no control": (', {"method": "control"}', "", "no styles"),
        "no unmined arm": ("(0, *strengths)", "strengths", "swaps styles"),
    },
    ("ablation", "interval"): {
        "unpaired": ("differences.std()", "(first.var() + second.var()) ** 0.5", "unpaired"),
        "normal quantile": ("stats.t.ppf(0.975, n - 1)", "1.96", "Student's t"),
        "biased deviation": ("differences.std()", "differences.std(ddof=0)", "n - 1"),
        "one tail": ("0.975", "0.95", "each tail"),
    },
    ("ablation", "gain"): {
        "against source-only": ('== "control"', '== "source-only"', "over source-only"),
    },
    ("ablation", "choice"): {
        "on the test split": ("== TUNE", "== TEST", "test split"),
        "on all night frames": ("== TUNE", "!= DAY", "test split"),
    },
    ("ablation", "verdict"): {"by the mean": ("if low > 0", "if low + high > 0", "neither")},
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
        "control on another seed": ("mine.but(method", "base.but(method", "same seed"),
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
    ("ablation", "choice"): {"the best seed": (".mean().idxmax", ".max().idxmax", "means over")},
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


def cases(mistakes):
    return pytest.mark.parametrize(
        ("name", "question", "right", "wrong", "hint"),
        [
            pytest.param(*where, *change, id=f"{where[1]}: {label}")
            for where, changes in mistakes.items()
            for label, change in changes.items()
        ],
    )


def answers(name):
    code = [cell.source for cell in ASSIGNMENTS[name].solution().cells if cell.cell_type == "code"]
    return "\n".join(['profile = "smoke"', code[1], *(c for c in code if "SOLUTION" in c)])


def result_of(source, check):
    namespace = {}
    exec(source, namespace)
    return mark({"question": check}, namespace)["question"]


def spoilt(name, right, wrong):
    assert right in answers(name)
    return answers(name).replace(right, wrong)


@cases(VISIBLE)
def test_the_student_is_shown_a_hint(name, question, right, wrong, hint, student_copies):
    visible = (student_copies / name / "tests" / f"{question}.py").read_text("utf-8")
    assert hint in " ".join(result_of(spoilt(name, right, wrong), visible)["hints"])


@cases(HIDDEN)
def test_a_hidden_check_takes_a_mark_and_says_why(name, question, right, wrong, hint):
    result = result_of(spoilt(name, right, wrong), ASSIGNMENTS[name].checks[question])
    assert result["marks"] < ASSIGNMENTS[name].automatic_marks[question]
    assert hint in " ".join(result["hints"])
    assert "assert" not in " ".join(result["hints"])


@pytest.mark.parametrize(("name", "question", "code"), BORROWED, ids=[c[1] for c in BORROWED])
def test_calling_the_package_earns_nothing(name, question, code):
    result = result_of(f"{answers(name)}\n{code}", ASSIGNMENTS[name].checks[question])
    assert result["marks"] == 0
    assert all("Write that step yourself" in hint for hint in result["hints"])


@pytest.mark.parametrize(
    "effect",
    [
        "1 - image",
        "image**3 * torch.tensor([1, 0.6, 0.1]).view(3, 1, 1)",
        "avg_pool2d(image, 9, 1, 4) * 0.8",
        "image * (torch.rand(image.shape[1:], generator=generator) > 0.3)",
    ],
)
def test_other_conditions_are_accepted(effect):
    source = spoilt("own_condition", "changed.clamp(0, 1)", effect)
    result = result_of(source, ASSIGNMENTS["own_condition"].checks["condition"])
    assert result == {"marks": 3, "hints": []}
