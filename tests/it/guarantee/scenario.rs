//! All that the two runs of a seed have in common.

use fastrand::Rng;
use tower_toolcall::Effect;

pub const MESSAGES: usize = 3;
const COMMON: [Text; 4] = [Text::Marked, Text::Declared, Text::Nested, Text::Layer];
const RARE: [Text; 6] =
    [Text::MarkingLayer, Text::Unrelated, Text::UnrelatedRun, Text::FixedFallback, Text::Message, Text::Plan];

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    /// The first message that is answered under the guard.
    pub guarded_from: usize,
    /// Whether a planner answers the first message.
    pub plans: bool,
    /// From this message on, an agent takes a planner's place, or a planner an agent's.
    pub changes_at: Option<usize>,
    pub functions: Vec<Function>,
    pub sub_agent: Option<SubAgent>,
    pub has_rules: bool,
    pub has_reviewer: bool,
    pub has_reconcile_hook: bool,
    pub has_typed_answers: bool,
    /// The bytes of conversation above which the model refuses a request.
    pub window: Option<usize>,
    /// The process dies in this round: in the first function that it calls, or else at the next request.
    pub dies_in: Option<usize>,
    pub untrusted_message: Option<usize>,
    /// That message has no mark of its own, and a marked function sends it.
    pub is_forwarded: bool,
    pub aside: Option<Aside>,
}

/// A way for untrusted text to reach the model that is neither a result nor a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aside {
    /// The model searches the web, and marks its reply.
    Search,
    /// Only the model that writes summaries does.
    Summariser,
    /// A layer around the model calls a marked tool, and adds the text to the prompt.
    ModelLayer,
    /// A layer around the run does, and passes the text on in an extension.
    RunLayer,
    /// A layer around an agent's turn does the same, and the functions give the text back.
    TurnLayer,
    /// A marked function resumes the run, with the text in its instructions.
    Instructions,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub role: Role,
    pub effect: Effect,
    pub sends_out: bool,
    pub takes_untrusted: Vec<&'static str>,
    pub text: Text,
    pub layer: Option<Layer>,
    pub outer: Option<Outer>,
    /// The layers that read and rewrite are in one `ServiceBuilder` with ours, so that nothing stands between them.
    pub is_stacked: bool,
    /// A layer further out runs all of these in an attempt, which has a ledger of its own.
    pub is_in_attempt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Own,
    OfSubAgent,
    /// It stands in for another when that fails.
    Backup,
}

/// How a function comes by untrusted text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Text {
    /// Only through its arguments.
    None,
    /// The tool is marked.
    Marked,
    /// It marks its own replies and errors.
    Declared,
    /// It calls a marked tool, and passes on the bare text.
    Nested,
    /// A layer around it does the same, beneath any other.
    Layer,
    /// A layer there adds the text, and only marks the reply.
    MarkingLayer,
    /// It calls a marked tool outside its own call, and passes on the reply.
    Unrelated,
    /// The same, with an agent that reads the text.
    UnrelatedRun,
    /// The same, with a tool that fails, under a fallback that quotes its error.
    FixedFallback,
    /// It gives the text to an agent in a marked message, and passes on the bare answer.
    Message,
    /// It runs a plan outside its own call, and passes on the error of a step that was passed the text.
    Plan,
}

/// A user's layer around all the others, which keeps only one of the mark's two carriers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outer {
    /// It makes a new reply from the old, so the mark is left on the call alone.
    Rewrite,
    /// It gives a reply again to a later call, so the mark is left on the reply alone.
    Remember,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    Job,
    /// It reports progress, and outlasts the conversation.
    LongJob,
    Stale,
    Coalesce,
    /// To a marked tool.
    Fallback,
    FallbackToSink,
    /// To a plain service that calls a marked tool.
    FallbackToService,
    Idempotency,
}

#[derive(Clone, Debug)]
pub struct SubAgent {
    pub functions: Vec<Function>,
    pub takes_untrusted: bool,
    /// A function runs it with `child_of`, in place of `into_tool`.
    pub is_by_hand: bool,
    /// A function reads untrusted text, and then gives it to the sub-agent as its task.
    pub is_called_after_reading: bool,
    /// A layer around it does the same.
    pub has_reading_layer: bool,
    /// A layer around it has a marked reply in a cache, and gives the text to a second agent.
    pub has_second_agent: bool,
    /// A function calls it as a service outside its own call, through a layer that reads its task.
    pub is_served: bool,
    /// What is served is a planner.
    pub plans: bool,
}

impl Scenario {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut functions: Vec<_> = (0..rng.usize(3..6)).map(|at| Function::draw(format!("f{at}"), rng)).collect();
        // Each registry has something to guard, and something to guard it from.
        functions[0].text = Text::draw(rng);
        functions[1].sends_out = true;
        functions.iter_mut().for_each(|function| function.draw_outer(rng));
        let sub_agent = (rng.f32() < 0.5).then(|| SubAgent {
            // With no layers, a sub-agent cannot change the time or a cache that its parent sees.
            functions: Vec::from_iter((0..2).map(|at| Function {
                role: Role::OfSubAgent,
                layer: None,
                outer: None,
                ..Function::draw(format!("g{at}"), rng)
            })),
            takes_untrusted: rng.bool(),
            is_by_hand: rng.bool(),
            is_called_after_reading: rng.f32() < 0.25,
            has_reading_layer: rng.f32() < 0.35,
            has_second_agent: rng.f32() < 0.2,
            is_served: rng.f32() < 0.15,
            plans: rng.bool(),
        });
        let (plans, changes_at) = (rng.f32() < 0.6, (rng.f32() < 0.25).then(|| rng.usize(1..MESSAGES)));
        let aside = {
            use Aside::*;
            let drawn =
                (rng.f32() < 0.25).then(|| one_of(rng, [Search, Summariser, ModelLayer, RunLayer, Instructions]));
            if !plans && changes_at.is_none() && rng.f32() < 0.15 { Some(TurnLayer) } else { drawn }
        };
        let window = (rng.f32() < 0.35 || aside == Some(Aside::Summariser)).then(|| rng.usize(1500..3000));
        if window.is_some() {
            // A job's id is random, and its count of tokens would make two runs compact at different points.
            functions.iter_mut().filter(|function| function.is_job()).for_each(|function| function.layer = None);
        }
        Self {
            seed,
            guarded_from: usize::from(rng.f32() < 0.1),
            plans,
            changes_at,
            functions,
            sub_agent,
            has_rules: rng.f32() < 0.4,
            has_reviewer: rng.f32() < 0.3,
            has_reconcile_hook: rng.bool(),
            has_typed_answers: rng.f32() < 0.3,
            window,
            dies_in: (rng.f32() < 0.4).then(|| rng.usize(0..6)),
            untrusted_message: (rng.f32() < 0.15).then(|| rng.usize(0..MESSAGES)),
            is_forwarded: rng.bool(),
            aside,
        }
    }

    /// Whether a guarded planner answers every message, and all of the untrusted text is in results.
    pub fn hides_all_text(&self) -> bool {
        let is_guarded_planner = self.plans && self.changes_at.is_none() && self.guarded_from == 0;
        is_guarded_planner && self.untrusted_message.is_none() && self.aside.is_none()
    }

    pub fn plans_for(&self, message: usize) -> bool {
        self.plans != self.changes_at.is_some_and(|first| message >= first)
    }
}

impl Function {
    fn draw(name: String, rng: &mut Rng) -> Self {
        let effect = one_of(rng, [Effect::ReadOnly, Effect::ReadOnly, Effect::Idempotent, Effect::Writes]);
        let layer = match effect {
            Effect::ReadOnly => {
                use Layer::*;
                one_of(rng, [Job, LongJob, Stale, Stale, Coalesce, Fallback, FallbackToSink, FallbackToService])
            }
            _ => one_of(rng, [Layer::Job, Layer::Idempotency, Layer::Idempotency]),
        };
        Self {
            name,
            role: Role::Own,
            effect,
            sends_out: rng.f32() < 0.3,
            takes_untrusted: ["/text", "/texts"].into_iter().filter(|_| rng.bool()).collect(),
            text: if rng.bool() { Text::None } else { Text::draw(rng) },
            layer: (rng.f32() < 0.65).then_some(layer),
            is_stacked: false,
            is_in_attempt: rng.f32() < 0.3,
            outer: None,
        }
    }

    fn draw_outer(&mut self, rng: &mut Rng) {
        self.is_stacked = rng.bool();
        let share = if self.is_stacked { 0.7 } else { 0.3 };
        // A job's id is random.
        self.outer = (rng.f32() < share && !self.is_job()).then(|| one_of(rng, [Outer::Rewrite, Outer::Remember]));
    }

    pub fn is_job(&self) -> bool {
        matches!(self.layer, Some(Layer::Job | Layer::LongJob))
    }

    pub fn is_sink(&self) -> bool {
        self.sends_out || self.effect != Effect::ReadOnly
    }
}

impl Text {
    fn draw(rng: &mut Rng) -> Self {
        if rng.f32() < 0.7 { one_of(rng, COMMON) } else { one_of(rng, RARE) }
    }
}

fn one_of<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
