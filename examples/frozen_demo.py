"""The demo as a program that needs no Python: pyinstaller --onefile examples/frozen_demo.py"""

from paddle_lite_py.cli import main

if __name__ == "__main__":
    main(["demo"])
