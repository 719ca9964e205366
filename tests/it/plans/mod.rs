mod checks;
mod execution;
mod fixture;
mod history;
mod properties;
mod reading;
mod rendering;
mod rules;
