"""Draws random operator cases in real Paddle, and holds paddle_lite_py against Paddle's answers.

`oracle`, `draw` and `recipes` run in Paddle's interpreter and `compare` in ours. They share only folders of files.
"""
