//! An outcome as a store holds it: the envelope, with a version.

use serde::Deserialize;

use crate::{
    Envelope, Error, ErrorKind, Reply,
    util::versioned::{Versioned, fields_of},
};

const VERSION: u64 = 1;

pub(in crate::layer) fn write(result: Result<Reply, Error>) -> String {
    let stored = Versioned { version: VERSION, fields: Envelope::from(result) };
    serde_json::to_string(&stored).expect("an envelope holds only JSON")
}

pub(super) fn read(text: &str) -> Result<Reply, Error> {
    let fields = fields_of(&mut serde_json::Deserializer::from_str(text), "outcome", VERSION);
    match fields.and_then(Envelope::deserialize).map(Envelope::into_result) {
        // Only a failure that left no doubt is stored.
        Ok(Err(error)) if !error.is_open_ended() && error.kind() != ErrorKind::ResultLost => Err(error.refused()),
        Ok(result) => result,
        Err(cause) => {
            let message = "This call ran before, and its outcome is stored in a format that cannot be read here. \
                           Do not repeat it: check whether it took effect, or tell the user.";
            Err(Error::new(ErrorKind::OutcomeUnknown, message).with_source(cause))
        }
    }
}
