use tower::BoxError;

use crate::{Error, ErrorKind};

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => *ours,
            Err(error) if error.is::<tower::timeout::error::Elapsed>() => {
                Self::from(ErrorKind::Timeout).with_source(error)
            }
            Err(error) if error.is::<tower::load_shed::error::Overloaded>() => {
                Self::from(ErrorKind::Overloaded).with_source(error)
            }
            Err(error) => Self::internal(error),
        }
    }
}
