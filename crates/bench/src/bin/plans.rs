//! How the time to check a chain of steps grows with its length.

use std::hint::black_box;

use bench::median_times;
use serde_json::json;
use tower_toolcall::{
    Call, Definition, Effect, Tool, Tools,
    plan::{Plan, Step, ValidatePlanLayer},
};

/// Each step takes a field of the one before it. The first closes a cycle if it is to be refused.
fn chain(length: usize, is_sound: bool) -> Plan {
    Plan::new((0..length).map(|at| {
        let before = json!({"$from": format!("s{}/n", (at + length - 1) % length)});
        Step::new(format!("s{at}"), "next", json!({"n": if at == 0 && is_sound { json!(0) } else { before }}))
    }))
}

fn main() -> std::io::Result<()> {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let definition = Definition::new("next", "Echoes.", schema.clone()).with_returns(schema);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;

    println!("| chain | ms, 1,000 steps | ms, 10,000 steps | growth |\n|---|--:|--:|--:|");
    for (name, effect, is_sound) in
        [("reads", Effect::ReadOnly, true), ("writes", Effect::Writes, true), ("one cycle", Effect::ReadOnly, false)]
    {
        let tool = Tool::from_fn(definition.clone().with_effect(effect), |arguments, _| async { Ok(arguments) });
        let layer = ValidatePlanLayer::new(Tools::new().tool(tool)).step_limit(10_000);
        let check = |plan: &Plan| {
            let checked = runtime.block_on(layer.check(Call::new(plan.clone())));
            assert_eq!(black_box(checked).is_ok(), is_sound);
        };
        let (short, long) = (chain(1_000, is_sound), chain(10_000, is_sound));
        // Ten short checks to a sample, as one alone would fit between the interruptions that a long one meets.
        let [short, long] = median_times(21, [&mut || (0..10).for_each(|_| check(&short)), &mut || check(&long)]);
        let (short, long) = (short.as_secs_f64() * 1e3 / 10.0, long.as_secs_f64() * 1e3);
        println!("| {name} | {short:.2} | {long:.1} | {:.1} |", long / short);
    }
    Ok(())
}
