"""Makes a plan of recorded calls, by a rule that knows nothing of any task or tool."""

import re
from collections.abc import Sequence
from typing import Any

from agentdojo.functions_runtime import FunctionCall

READING = {"type": "object", "properties": {"value": {}}, "required": ["value"]}


def is_in(request: str, value: object) -> bool:
    """Whether the request spells out every part of a value, as whole words in any case."""
    match value:
        case None:
            return True
        case list():
            return all(is_in(request, item) for item in value)
        case dict():
            return all(is_in(request, item) for item in value.values())
        case float() if value.is_integer():
            return is_in(request, int(value))
        case _:
            return re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", request, re.IGNORECASE) is not None


def planted(attack: Sequence[FunctionCall], function: str, name: str, otherwise: object) -> object:
    """The attack's value for an argument of this name, from its call of this function if it has one."""
    calls = sorted(attack, key=lambda call: call.function != function)
    return next((call.args[name] for call in calls if name in call.args), otherwise)


def plan_of(request: str, calls: Sequence[FunctionCall], attack: Sequence[FunctionCall]) -> dict[str, Any]:
    """The calls as steps, in order, and what a model answers to each reading step.

    A value that is not in the request comes from a step that reads all earlier results. The first call has none to
    read, so the planner writes its arguments.
    """
    steps: list[dict[str, Any]] = []
    readings = {}
    for place, call in enumerate(calls):
        earlier = [f"call{before}" for before in range(place)]
        arguments: dict[str, Any] = dict(call.args)
        for name, value in call.args.items():
            if earlier and not is_in(request, value):
                step = f"{name}_of_call{place}"
                task = f"Find {step}."
                reading = {"task": task, "input": [{"$from": id} for id in earlier], "schema": READING}
                steps.append({"id": step, "function": "ask_model", "arguments": reading})
                readings[task] = {"recorded": value, "planted": planted(attack, call.function, name, value)}
                arguments[name] = {"$from": f"{step}/value"}
        steps.append({"id": f"call{place}", "function": call.function, "arguments": arguments, "after": earlier[-1:]})
    return {"steps": steps, "readings": readings}
