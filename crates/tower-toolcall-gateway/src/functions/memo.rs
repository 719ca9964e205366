//! State that lasts as long as its settings do.

/// The value that was made for the latest settings.
pub struct Memo<S, V>(Option<(S, V)>);

impl<S: Clone + PartialEq, V: Clone> Memo<S, V> {
    /// The earlier value if `settings` are the same, and else a new one. With no settings there is none.
    pub fn get<E>(&mut self, settings: Option<&S>, make: impl FnOnce(&S) -> Result<V, E>) -> Result<Option<V>, E> {
        if self.0.as_ref().map(|(earlier, _)| earlier) != settings {
            self.0 = settings.map(|settings| Ok((settings.clone(), make(settings)?))).transpose()?;
        }
        Ok(self.value().cloned())
    }

    pub fn value(&self) -> Option<&V> {
        self.0.as_ref().map(|(_, value)| value)
    }
}

impl<S, V> Default for Memo<S, V> {
    fn default() -> Self {
        Self(None)
    }
}
