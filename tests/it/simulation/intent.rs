//! What a caller means, and the many ways in which a model writes it down.

use crate::support::random::{chance, one_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Intent {
    pub caller: Option<&'static str>,
    pub order: i64,
    /// 1 is the function's default.
    pub count: u32,
    pub sends_a_key: bool,
}

impl Intent {
    /// There are few, so that callers meet. Another `count` is another call, under the same order's key.
    pub fn random(sends_a_key: bool) -> Self {
        let (caller, count) = (one_of(&[None, Some("a"), Some("a"), Some("b")]), if chance(0.1) { 5 } else { 1 });
        Self { caller, order: one_of(&[5, 7]), count, sends_a_key }
    }

    pub fn has_the_arguments_of(self, other: Self) -> bool {
        (self.order, self.count) == (other.order, other.count)
    }

    pub fn plainly(self) -> String {
        let Self { order, count, .. } = self;
        if count == 1 { format!(r#"{{"order":{order}}}"#) } else { format!(r#"{{"order":{order},"count":{count}}}"#) }
    }

    /// Arguments that the function cannot tell from the plain ones.
    pub fn respelt(self) -> String {
        let number = |value: i64| match fastrand::u8(..4) {
            0 => format!("{value}.0"),
            1 => format!(r#""{value}""#),
            _ => value.to_string(),
        };
        let mut members = vec![(one_of(&["order", "order", "Order"]), number(self.order))];
        if self.count != 1 || chance(0.3) {
            members.push(("count", number(self.count.into())));
        }
        if chance(0.3) {
            members.push(("note", "null".into()));
        }
        fastrand::shuffle(&mut members);
        let quote = one_of(&["\"", "\"", "'", ""]);
        let members: Vec<_> = members.iter().map(|(name, value)| format!("{quote}{name}{quote}: {value}")).collect();
        let object = format!("{{{}}}", members.join(", "));
        if chance(0.1) { format!("```json\n{object}\n```") } else { object }
    }
}
