//! Registers each tool, converts it to each dialect, and checks it as the provider would.

#[path = "../it/dialects/rules.rs"]
pub mod rules;

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};
use tower_toolcall::{Definition, Effect, model::Dialect};

use crate::recording::register;

pub fn replay(input: impl BufRead, mut output: impl Write) -> Result<()> {
    let (mut manifest, mut refused, mut rejected) = (Vec::new(), 0, 0);
    for line in input.lines() {
        match register(vec![serde_json::from_str(&line?)?]) {
            Ok((tools, _)) => manifest.extend(tools.manifest()),
            Err(reason) => {
                refused += 1;
                writeln!(output, "refused: {reason}")?;
            }
        }
    }
    writeln!(output, "{} registered, {refused} refused", manifest.len())?;
    ensure!(!manifest.is_empty(), "no tool was registered");

    for dialect in [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini] {
        for effect in [Effect::Writes, Effect::ReadOnly] {
            let mut strict = 0;
            for definition in &manifest {
                let tools = dialect.tools_with(&[Definition::with_effect(definition.clone(), effect)], true, None);
                strict += usize::from(rules::is_strict(dialect, &tools[0]));
                if let Err(complaint) = rules::check(dialect, &tools, None) {
                    rejected += 1;
                    writeln!(output, "rejected by {dialect:?}: {complaint}")?;
                }
            }
            writeln!(output, "{dialect:?}, as {effect:?}: {strict} strict")?;
        }
    }
    ensure!(rejected == 0, "{rejected} conversions would be rejected");
    Ok(())
}
