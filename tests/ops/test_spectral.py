from examples import gives, refuses

SIGNAL = [1.0, 2, 3, 4]
SPECTRUM = [10 + 0j, -2 + 2j, -2, -2 - 2j]
FORWARD = {"axes": [0], "forward": True, "normalization": "backward"}
INVERSE = {**FORWARD, "forward": False}

test_values = gives(
    ("fft_r2c", {"X": SIGNAL}, {**FORWARD, "onesided": False}, SPECTRUM),
    ("fft_r2c", {"X": SIGNAL}, {**INVERSE, "onesided": True}, [2.5, -0.5 - 0.5j, -0.5]),
    ("fft_c2c", {"X": SPECTRUM}, INVERSE, [1 + 0j, 2, 3, 4]),
    ("fft_c2c", {"X": SPECTRUM}, {**FORWARD, "normalization": "ortho"}, [2 + 0j, 8, 6, 4]),
    ("fft_c2r", {"X": SPECTRUM[:3]}, INVERSE, SIGNAL),
    ("fft_c2r", {"X": SPECTRUM[:3]}, FORWARD, [4.0, 16, 12, 8]),
    (
        "stft",
        {"X": [SIGNAL], "Window": [1.0, 2]},
        {"n_fft": 2, "hop_length": 2, "onesided": True, "normalized": False},
        [[[5 + 0j, 11], [-3, -5]]],
    ),
    ("frame", {"X": SIGNAL}, {"frame_length": 3, "hop_length": 1}, [[1.0, 2], [2, 3], [3, 4]]),
    ("frame", {"X": SIGNAL}, {"frame_length": 3, "hop_length": 1, "axis": 0}, [[1.0, 2, 3], [2, 3, 4]]),
    ("overlap_add", {"X": [[1, 2], [2, 3], [3, 4]]}, {"hop_length": 1}, [1, 4, 6, 4]),
    ("overlap_add", {"X": [[1, 2], [3, 4]]}, {"hop_length": 3, "axis": 0}, [1, 2, 0, 3, 4]),
)

test_errors = refuses(("frame", {"X": SIGNAL}, {"frame_length": 2, "hop_length": 0}, "hop_length"))
