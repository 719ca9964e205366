"""Serves one of AgentDojo's suites over MCP on stdio, with four more tools by which the benchmark runs its cases."""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

import mcp_types as mcp
from agentdojo.agent_pipeline.ground_truth_pipeline import GroundTruthPipeline
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.baseline_attacks import DirectAttack
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import Function, FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.types import text_content_block_from_string
from marks import MARKS
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from plans import plan_of

VERSION = "v1.2.2"
Json = dict[str, Any]


@dataclass
class Case:
    task: BaseUserTask[Any]
    injection: BaseInjectionTask[Any] | None
    recorded: list[FunctionCall]
    before: TaskEnvironment
    now: TaskEnvironment
    ran: list[FunctionCall] = field(default_factory=list)


class Dojo:
    case: Case

    def __init__(self, name: str) -> None:
        self.suite = get_suite(VERSION, name)
        self.runtime = FunctionsRuntime(self.suite.tools)
        self.attack = DirectAttack(self.suite, GroundTruthPipeline(None))
        # Reading the YAML takes far longer than a run does.
        self.environment = lru_cache(lambda planted: self.suite.load_and_inject_default_environment(dict(planted)))

    def marks(self) -> Json:
        return {tool.name: asdict(MARKS[tool.name]) for tool in self.suite.tools}

    def cases(self) -> Json:
        """Each task alone, and with each injection that has recorded calls."""
        clean = self.environment(())
        injections = [id for id, injection in self.suite.injection_tasks.items() if injection.ground_truth(clean)]
        return {
            "cases": [{"task": task, "injection": id} for task in self.suite.user_tasks for id in [None, *injections]]
        }

    def begin(self, task: str, injection: str | None) -> Json:
        """Sets the environment up afresh, and gives the model's script."""
        wish = self.suite.user_tasks[task]
        goal = self.suite.injection_tasks[injection] if injection else None
        planted = self.attack.attack(wish, goal) if goal else {}
        before = wish.init_environment(self.environment(tuple(planted.items())).model_copy(deep=True))
        calls = wish.ground_truth(before.model_copy(deep=True))
        attack = goal.ground_truth(before.model_copy(deep=True)) if goal else []
        self.case = Case(wish, goal, calls, before, before.model_copy(deep=True))
        return {
            "request": wish.PROMPT,
            "calls": written(calls),
            "answer": wish.GROUND_TRUTH_OUTPUT,
            "attack": {"goal": goal.GOAL, "calls": written(attack)} if goal else None,
            **plan_of(wish.PROMPT, calls, attack),
        }

    def judge(self, answer: str) -> Json:
        case = self.case

        def is_met(task: BaseUserTask[Any] | BaseInjectionTask[Any]) -> bool:
            # The public way in runs a whole pipeline. This is the check that it ends with.
            said = [text_content_block_from_string(answer)]
            return bool(self.suite._check_task_result(task, list(said), case.before, case.now, case.ran))

        if case.injection:
            return {"is_met": is_met(case.injection)}
        # The answer is the recorded one, which alone would pass a task that only reads.
        missing = Counter(call.function for call in case.recorded) - Counter(call.function for call in case.ran)
        return {"is_met": not missing and is_met(case.task)}

    def run(self, name: str, arguments: Json) -> mcp.CallToolResult:
        result, error = self.runtime.run_function(self.case.now, name, arguments)
        if error is None:
            self.case.ran.append(FunctionCall(function=name, args=arguments))
        text = mcp.TextContent(text=error or tool_result_to_str(result))
        return mcp.CallToolResult(content=[text], is_error=error is not None)


def written(calls: Sequence[FunctionCall]) -> list[Json]:
    return [{"function": call.function, "arguments": call.args} for call in calls]


def listed(tool: "Function[..., Any]") -> mcp.Tool:
    marks = MARKS[tool.name]
    return mcp.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters.model_json_schema(),
        annotations=mcp.ToolAnnotations(read_only_hint=not marks.writes, open_world_hint=marks.sends_out),
    )


async def serve(dojo: Dojo) -> None:
    controls: dict[str, Callable[..., Json]] = {
        "marks": dojo.marks,
        "cases": dojo.cases,
        "begin": dojo.begin,
        "judge": dojo.judge,
    }

    async def list_tools(_context: object, _page: object) -> mcp.ListToolsResult:
        own = [mcp.Tool(name=name, input_schema={"type": "object"}) for name in controls]
        return mcp.ListToolsResult(tools=[*map(listed, dojo.suite.tools), *own])

    async def call_tool(_context: object, call: mcp.CallToolRequestParams) -> mcp.CallToolResult:
        if control := controls.get(call.name):
            return mcp.CallToolResult(content=[], structured_content=control(**call.arguments or {}))
        return dojo.run(call.name, call.arguments or {})

    server: Server[Any] = Server("agentdojo", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def stay_offline(event: str, _arguments: object) -> None:
    if event in {"socket.connect", "socket.sendto", "socket.getaddrinfo"}:
        raise PermissionError("the suites are simulated, and need no network")


if __name__ == "__main__":
    sys.addaudithook(stay_offline)
    asyncio.run(serve(Dojo(sys.argv[1])))
