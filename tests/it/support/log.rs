//! Collects what is logged.

use std::{
    fmt::Debug,
    sync::{Arc, LazyLock, Mutex},
};

use tracing::{Dispatch, Event, Level, Subscriber, dispatcher::DefaultGuard, field::Field};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

/// While there is only one subscriber, a thread without it switches off each callsite that it reaches first.
pub fn keep_callsites_on() {
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(tracing_subscriber::registry()));
    LazyLock::force(&SECOND);
}

/// Every event of this thread, from whichever crate.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Logged>>>);

#[derive(Debug, PartialEq)]
pub struct Logged {
    level: Level,
    fields: Vec<(&'static str, String)>,
}

impl Log {
    pub fn start() -> (Self, DefaultGuard) {
        keep_callsites_on();
        let log = Self::default();
        (log.clone(), tracing::subscriber::set_default(tracing_subscriber::registry().with(log)))
    }

    pub fn take_all(&self) -> Vec<Logged> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    /// Empties the log, and gives the events of one level.
    pub fn take(&self, level: Level) -> Vec<Logged> {
        self.take_all().into_iter().filter(|event| event.level == level).collect()
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| fields.push((field.name(), format!("{value:?}"))));
        self.0.lock().unwrap().push(Logged { level: *event.metadata().level(), fields });
    }
}

impl Logged {
    pub fn field(&self, name: &str) -> &str {
        &self.fields.iter().find(|(key, _)| *key == name).expect(name).1
    }

    pub fn line(&self) -> String {
        Vec::from_iter(self.fields.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
    }
}
