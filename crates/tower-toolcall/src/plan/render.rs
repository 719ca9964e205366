//! A plan for people to read. Whatever the model wrote is quoted or escaped.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::{self, Write},
};

use super::{CheckedStep, Plan, Proposal, Step, reference};
use crate::{Arguments, call::Reading, check::Written, definition::name::is_name_char, util::text::quoted};

impl Plan {
    /// The plan as a Mermaid flowchart: a solid arrow for a result that is used, a dotted one for `after`.
    pub fn to_mermaid(&self) -> String {
        flowchart(&Vec::from_iter(self.steps.iter().map(|step| (step, None))))
    }
}

impl Proposal {
    /// The new steps as [a flowchart](Plan::to_mermaid). Under a guard, each says whether it is untrusted or needs a person.
    pub fn to_mermaid(&self) -> String {
        flowchart(&Vec::from_iter(self.new_steps().iter().map(|step| (&*step.given, self.note_on(step)))))
    }

    fn note_on(&self, step: &CheckedStep) -> Option<&'static str> {
        match (self.sound.is_guarded && step.is_untrusted(), step.why_held()) {
            (true, Some(_)) => Some("untrusted, needs a person"),
            (true, None) => Some("untrusted"),
            (false, Some(_)) => Some("needs a person"),
            (false, None) => None,
        }
    }
}

fn flowchart(steps: &[(&Step, Option<&str>)]) -> String {
    let places: HashMap<_, _> = steps.iter().enumerate().rev().map(|(at, (step, _))| (step.id(), at)).collect();
    let mut chart = String::from("flowchart TD\n");
    for (at, (step, note)) in steps.iter().enumerate() {
        let note = note.map(|note| format!("<br>{note}")).unwrap_or_default();
        let _ = writeln!(chart, "    s{at}[\"{}: {}{note}\"]", label(&step.id), label(&step.function));
    }
    for (at, (step, _)) in steps.iter().enumerate() {
        let written = read(&step.arguments);
        let holes = written.iter().flat_map(|written| reference::holes(&written.value).0);
        let inputs = holes.flat_map(|hole| hole.references).map(|from| (from.step, "-->"));
        let edges = inputs.chain(step.after.iter().map(|id| (id.as_str(), "-.->")));
        for (from, arrow) in edges.filter_map(|(id, arrow)| Some((places.get(id)?, arrow))).collect::<BTreeSet<_>>() {
            let _ = writeln!(chart, "    s{from} {arrow} s{at}");
        }
    }
    chart
}

fn read(arguments: &Arguments) -> Option<Written> {
    Written::from_arguments(arguments, Reading::default()).ok()
}

/// Anything but a letter or a digit could be Mermaid's syntax, Markdown or HTML.
fn label(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, ' ' | '_' | '-' | '.');
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
}

fn name(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_name_char) { text.to_owned() } else { quoted(text) }
}

fn write_step(f: &mut fmt::Formatter<'_>, step: &Step, function: &str, arguments: &dyn fmt::Display) -> fmt::Result {
    write!(f, "{}: {}({arguments})", name(&step.id), name(function))?;
    if !step.after.is_empty() {
        write!(f, " after {}", step.after.iter().map(|id| name(id)).collect::<Vec<_>>().join(", "))?;
    }
    step.reason.iter().try_for_each(|reason| write!(f, " because {reason:?}"))
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            let arguments =
                read(&step.arguments).map_or_else(|| quoted(&step.arguments.to_string()), |read| read.to_text());
            write_step(f, step, &step.function, &arguments)?;
            writeln!(f)?;
        }
        Ok(())
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, step) in self.steps().iter().enumerate() {
            write_step(f, &step.given, step.function().name(), &step.arguments)?;
            if let Some(note) = self.note_on(step) {
                write!(f, " [{note}{}]", step.why_held().map(|why| format!(": {why}")).unwrap_or_default())?;
            }
            writeln!(f, "{}", if at + self.new_steps().len() < self.steps().len() { " (has run)" } else { "" })?;
        }
        Ok(())
    }
}
