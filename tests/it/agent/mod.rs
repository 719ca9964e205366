mod chat_completions;
mod dispatch;
mod fixture;
mod rules;
mod runs;
mod writes;
