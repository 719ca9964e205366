//! An outcome as a store holds it: the envelope, with a version.

use serde::{Deserialize, Serialize};

use crate::{
    Envelope, Error, ErrorKind, Reply,
    util::versioned::{Versioned, fields_of},
};

const VERSION: u64 = 1;

#[derive(Serialize)]
struct Fields {
    #[serde(flatten)]
    envelope: Envelope,
    /// Earlier releases pass over this, and what they stored is untrusted for the lack of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    trusted: bool,
}

pub(in crate::layer) fn write(result: Result<Reply, Error>) -> String {
    let envelope = Envelope::from(result);
    let stored = Versioned { version: VERSION, fields: Fields { trusted: !envelope.is_untrusted(), envelope } };
    serde_json::to_string(&stored).expect("an envelope holds only JSON")
}

pub(super) fn read(text: &str) -> Result<Reply, Error> {
    let fields = fields_of(&mut serde_json::Deserializer::from_str(text), "outcome", VERSION);
    let is_trusted = fields.as_ref().is_ok_and(|fields| fields["trusted"] == true);
    let envelope =
        fields.and_then(Envelope::deserialize).map(|found| if is_trusted { found } else { found.untrusted() });
    match envelope.map(Envelope::into_result) {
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
