from math import log

from examples import gives, refuses

LOGITS = [[0, log(3)], [5, 5]]
CHANCES = [[0.25, 0.75], [0.5, 0.5]]

test_values = gives(
    (
        "softmax_with_cross_entropy",
        {"Logits": LOGITS, "Label": [[0], [-100]]},
        {},
        {"Softmax": CHANCES, "Loss": [[log(4)], [0]]},
    ),
    (
        "softmax_with_cross_entropy",
        {"Logits": CHANCES, "Label": [[1.0, 0], [0, 1]]},
        {"soft_label": True, "use_softmax": False, "axis": 0},
        {"Loss": [[log(4), log(2)]]},
    ),
    ("cross_entropy", {"X": [[1.0, 0]], "Label": [[1.0, 0]]}, {"soft_label": True}, {"Y": [[0.0]]}),
    ("cross_entropy2", {"X": CHANCES, "Label": [0, 1]}, {}, {"Y": [[log(4)], [log(2)]]}),
    (
        "sigmoid_cross_entropy_with_logits",
        {"X": [log(3), 0, 9], "Label": [0.0, 1, -100]},
        {"normalize": True},
        [log(4) / 2, log(2) / 2, 0],
    ),
    ("bce_loss", {"X": [0.25, 0.75, 0], "Label": [1.0, 0, 1]}, {}, [log(4), log(4), 100]),
)

test_errors = refuses(
    ("cross_entropy", {"X": CHANCES, "Label": [0, 2]}, {}, "label 2"),
    ("bce_loss", {"X": [2.0], "Label": [1.0]}, {}, "between 0 and 1"),
)
