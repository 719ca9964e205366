mod chat_completions;
mod dispatch;
pub mod fixture;
mod rules;
mod runs;
mod writes;
