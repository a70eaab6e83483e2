import json
import sys

from LAC import LAC

results = {}
for mode in ("seg", "lac", "rank"):
    analyser = LAC(mode=mode)
    results[mode] = {"one": analyser.run(sys.argv[1]), "batch": analyser.run(sys.argv[1:])}
print(json.dumps(results))
