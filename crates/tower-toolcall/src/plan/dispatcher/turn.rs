//! The raw calls of a turn, for a loop that is not ours.

use std::sync::Arc;

use super::Dispatcher;
use crate::{
    Arguments, Call, Error, ErrorKind, Event, Problem, ProblemKind,
    plan::{History, Plan, Setting, Step, ToolCall, ToolResult, Watch, make_ids_distinct},
};

impl Dispatcher {
    /// Checks the calls, runs them if all pass, and gives their results in the same order.
    pub async fn dispatch(&self, turn: Call<Vec<ToolCall>>) -> Vec<ToolResult> {
        self.dispatch_in(&mut History::new(), turn).await
    }

    /// Dispatches one turn of a longer run, and records it in `history`, so that rules count the earlier turns too.
    ///
    /// If the future is dropped, each write that has started and not ended counts as one of unknown outcome.
    pub async fn dispatch_in(&self, history: &mut History, turn: Call<Vec<ToolCall>>) -> Vec<ToolResult> {
        let (calls, context) = turn.into_parts();
        let mut ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
        make_ids_distinct(&mut ids, |_| false);
        let steps = ids.iter().zip(&calls).map(|(id, ToolCall { name, arguments, .. })| {
            context.notify(|| Event::CallRequested {
                id: id.clone(),
                name: name.clone(),
                arguments: arguments.clone(),
            });
            Step::new(id, name, Arguments::from_text(arguments))
        });
        let watch = Arc::new(Watch::default());
        let setting =
            Setting { history: history.clone(), is_turn: true, watch: Some(watch.clone()), ..Setting::default() };
        let mut recording = Recording { history, watch: Some(watch) };
        let ran = self.run(Call::from_parts(Plan { steps: steps.collect(), setting }, context.clone())).await;
        recording.watch = None;
        ran.iter().for_each(|outcome| recording.history.record(outcome));

        let result = |(call, id): (&ToolCall, &String)| match ran.as_ref().map(|outcome| outcome.step(id)) {
            Ok(Some(step)) => {
                if !step.was_called {
                    context.notify(|| step.finished(id));
                }
                ToolResult::of(&call.id, step.function().name(), step.envelope.clone())
            }
            refused => {
                let share = |refusal| share_of(refusal, id, |step| ids.iter().any(|other| other == step));
                let error = self.offered().refused(&call.name, refused.err().map_or(ErrorKind::NotRun.into(), share));
                context.notify(|| Event::CallRefused { id: id.clone(), name: call.name.clone(), error: error.clone() });
                ToolResult::failed(call, error)
            }
        };
        let results: Vec<_> =
            calls.iter().zip(&ids).map(result).map(|result| result.cut_to(self.result_limits)).collect();
        if let Some(result) = results.iter().find(|result| result.envelope.is_untrusted()) {
            recording.history.exposure.get_or_insert_with(|| result.exposure());
        }
        results
    }
}

/// Adds to a history what is known of a turn that is dropped, as a write that has started runs on.
struct Recording<'h> {
    history: &'h mut History,
    watch: Option<Arc<Watch>>,
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.watch.iter().filter_map(|watch| watch.abandon()).for_each(|outcome| self.history.record(&outcome));
    }
}

/// What the refusal of a whole turn means for its call `id`.
pub(crate) fn share_of(refusal: &Error, id: &str, is_in_turn: impl Fn(&str) -> bool) -> Error {
    let share = own_problems(refusal, id, is_in_turn);
    if refusal.is_untrusted() { share.untrusted() } else { share }
}

fn own_problems(refusal: &Error, id: &str, is_in_turn: impl Fn(&str) -> bool) -> Error {
    if !matches!(refusal.kind(), ErrorKind::InvalidPlan | ErrorKind::ApprovalRequired) || refusal.problems().is_empty()
    {
        return refusal.clone();
    }
    let is_own = |problem: &&Problem| problem.step().is_none_or(|step| step == id || !is_in_turn(step));
    let own: Vec<_> = refusal.problems().iter().filter(is_own).collect();
    let plain = own.iter().map(|problem| Problem::new(problem.message()).at(problem.path()));
    match own.first().map(|problem| (problem.kind(), problem.message())) {
        None => Error::new(
            ErrorKind::NotRun,
            "This call did not run, as another call in the same turn was refused. Send it again if it is still needed.",
        ),
        Some((Some(ProblemKind::UnknownFunction), message)) => {
            Error::new(ErrorKind::UnknownFunction, message.to_owned())
        }
        Some((Some(ProblemKind::InvalidArguments), _)) => Error::from(ErrorKind::InvalidArguments).with_problems(plain),
        Some((Some(ProblemKind::NeedsApproval), _)) => Error::from(ErrorKind::ApprovalRequired).with_problems(plain),
        Some(_) => Error::new(ErrorKind::InvalidPlan, "The call was refused, and did not run.").with_problems(plain),
    }
}
