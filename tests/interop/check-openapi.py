"""Usage: check-openapi.py DOCUMENT EXCHANGES

Checks a JSON list of GET requests and their replies against an OpenAPI document.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import jsonschema  # type: ignore[import-untyped]
import yaml  # type: ignore[import-untyped]


def check(document: dict[str, Any], exchange: dict[str, Any]) -> None:
    (route,) = (path for path in document["paths"] if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), exchange["path"]))
    operation = document["paths"][route]["get"]

    declared = {parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"}
    if unknown := set(exchange["query"]) - declared:
        sys.exit(f"{route} has no parameters {unknown}")

    schema = operation["responses"][str(exchange["status"])]["content"]["application/json"]["schema"]
    jsonschema.Draft202012Validator({**schema, "components": document["components"]}).validate(exchange["body"])
    print(route, exchange["status"])


def main() -> None:
    document = yaml.safe_load(Path(sys.argv[1]).read_text())
    for exchange in json.loads(Path(sys.argv[2]).read_text()):
        check(document, exchange)


main()
