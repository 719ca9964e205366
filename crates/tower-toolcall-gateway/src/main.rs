//! The `toolcall` program.

fn main() {}
