//! Which record a call needs.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tower::BoxError;

use super::{
    Claim, IdempotencyLayer, Settlement,
    key::{Key, Source, fingerprint, former_fingerprint},
    outcome,
    store::within,
};
use crate::{Call, Caller, Effect, Error, ErrorKind, write::Records};

/// The record of one keyed call.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) settings: Arc<IdempotencyLayer>,
    pub(super) key: String,
    pub(super) fingerprint: String,
    pub(super) caller: Option<Caller>,
    pub(super) effect: Effect,
    pub(super) timeout: Duration,
}

/// A call's record, and those that format version 1 would have kept of the same call.
pub(super) struct Candidates {
    /// There is none for a call that has a key only in format version 1.
    pub(super) current: Option<Spellings>,
    /// Under other keys, so they have to be looked for before the current one is made.
    pub(super) elsewhere: Vec<Spellings>,
}

/// The records that a call may have under one key.
pub(super) struct Spellings {
    pub(super) canonical: Arc<Record>,
    /// With the fingerprint of format version 1, if that is another. It shows itself as a conflict.
    pub(super) as_spelt: Option<Arc<Record>>,
}

impl Candidates {
    /// There are none for a read, or for a call with no key.
    ///
    /// The error is what to do about a keyed call that cannot be scoped.
    pub(super) fn of(settings: &Arc<IdempotencyLayer>, call: &Call) -> Result<Option<Self>, String> {
        Self::with_keys_from(&settings.source, settings, call)
    }

    fn with_keys_from(source: &Source, settings: &Arc<IdempotencyLayer>, call: &Call) -> Result<Option<Self>, String> {
        // Only beneath a tool and above its function does the count show what was written.
        let function = call.function().zip(call.timeout()).filter(|_| call.is_counted());
        if function.map_or(call.effect(), |(function, _)| Some(function.effect())) == Some(Effect::ReadOnly) {
            return Ok(None);
        }
        let Some((function, timeout)) = function else {
            let has_key = call.idempotency_key().is_some() || settings.derives_keys();
            return if has_key {
                Err("give `IdempotencyLayer` to `Tool::layer` or `Tools::layer`".into())
            } else {
                Ok(None)
            };
        };
        let key = source.key(call);
        if !matches!(key, Some(Key::FromArguments(_))) {
            source.ensure_fits(call)?;
        }
        let scoped = key.as_ref().map(|key| key.scoped(function.name(), call));
        // A layer further out has made the record, and has replaced the call's key with its scoped one.
        let is_held = match &key {
            Some(Key::Given(given)) => call.holds_key(given),
            _ => scoped.as_ref().is_some_and(|scoped| call.holds_key(scoped)),
        };
        if is_held {
            return Ok(None);
        }
        let mut former_keys = source.former_keys(call);
        former_keys.retain(|former| Some(former) != key.as_ref());
        if key.is_none() && former_keys.is_empty() {
            return Ok(None);
        }
        if call.caller().is_none() && !settings.allows_anonymous {
            return Err("a keyed call needs a caller, or `IdempotencyLayer::allow_anonymous`".into());
        }
        let (canonical, as_spelt) = (fingerprint(&call.checked_input()), former_fingerprint(call.input()));
        let under = |key: String| {
            let (settings, caller, effect) = (settings.clone(), call.caller().cloned(), function.effect());
            let record = Record { settings, key, fingerprint: canonical.clone(), caller, effect, timeout };
            let respelt = || Arc::new(Record { fingerprint: as_spelt.clone(), ..record.clone() });
            Spellings { as_spelt: (as_spelt != canonical).then(respelt), canonical: Arc::new(record) }
        };
        let elsewhere = former_keys.iter().map(|key| under(key.scoped(function.name(), call))).collect();
        Ok(Some(Self { current: scoped.map(under), elsewhere }))
    }

    /// Those of a call that has any, in the order in which they count.
    fn all(found: Result<Option<Self>, String>) -> Vec<Spellings> {
        found.into_iter().flatten().flat_map(|all| all.elsewhere.into_iter().chain(all.current)).collect()
    }
}

impl Record {
    pub(super) async fn peek(&self) -> Result<Option<Claim>, BoxError> {
        within(self.settings.store_timeout, self.settings.store.peek(&self.key, &self.fingerprint)).await
    }
}

impl IdempotencyLayer {
    pub(super) fn derives_keys(&self) -> bool {
        !matches!(self.source, Source::Call)
    }
}

/// The records of one layer, as those further out see them.
pub(super) struct Kept(pub(super) Arc<IdempotencyLayer>);

impl Records for Kept {
    fn derives_keys(&self) -> bool {
        self.0.derives_keys()
    }

    fn has_record<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let looking = async {
            for Spellings { canonical, as_spelt } in Candidates::all(Candidates::of(&self.0, call)) {
                let found = match (canonical.peek().await, as_spelt) {
                    (Ok(Some(Claim::Conflict)), Some(as_spelt)) => as_spelt.peek().await,
                    (found, _) => found,
                };
                if let Ok(Some(Claim::Finished(_) | Claim::Running | Claim::Abandoned)) = found {
                    return true;
                }
            }
            false
        };
        looking.boxed()
    }

    fn has_used_key<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let looking = async {
            for Spellings { canonical, .. } in Candidates::all(Candidates::with_keys_from(&Source::Call, &self.0, call))
            {
                if let Ok(Some(_)) = canonical.peek().await {
                    return true;
                }
            }
            false
        };
        looking.boxed()
    }

    fn settle<'a>(&'a self, call: &'a Call, result: Option<&'a Value>) -> BoxFuture<'a, Result<(), Error>> {
        let settling = async move {
            let settlement = result.cloned().map_or(Settlement::DidNotHappen, Settlement::Happened);
            for Spellings { canonical, .. } in Candidates::all(Candidates::of(&self.0, call)) {
                let found = canonical.peek().await;
                match found.map_err(|cause| Error::unrecorded(cause).with_message("The store did not answer."))? {
                    Some(Claim::Running) => return Err(Error::rejected("The write may still be running.")),
                    Some(Claim::Abandoned) => self.0.settle(&canonical.key, settlement.clone()).await?,
                    Some(Claim::Finished(text)) if result.is_none() && has_succeeded(&text) => {
                        return Err(Error::rejected("The write's record says that it succeeded."));
                    }
                    _ => continue,
                };
            }
            Ok(())
        };
        settling.boxed()
    }
}

/// A store that is full keeps a success without its result.
pub(in crate::layer) fn has_succeeded(outcome: &str) -> bool {
    outcome::read(outcome).err().is_none_or(|error| error.kind() == ErrorKind::ResultLost)
}

/// Refuses a keyed write that can never be recorded as things are set up.
pub(in crate::layer) fn misconfigured(cause: impl Into<BoxError>) -> Error {
    let cause = cause.into();
    tracing::error!(%cause, "a keyed write was refused");
    let message = "The service is not set up to record this call, so it did not run.";
    Error::new(ErrorKind::Misconfigured, message).with_source(cause).not_started()
}

/// Whether a store has refused to work as it is set up, and so has changed nothing.
pub(super) fn is_misconfigured(failure: &BoxError) -> bool {
    failure.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::Misconfigured)
}

/// The error of a call that has not started, as its store failed.
pub(in crate::layer) fn store_failed(failure: BoxError) -> Error {
    if !is_misconfigured(&failure) {
        return Error::unrecorded(failure);
    }
    misconfigured(failure.source().map_or_else(|| failure.to_string(), ToString::to_string))
}
