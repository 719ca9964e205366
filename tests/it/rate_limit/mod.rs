mod limits;
mod stores;

pub use self::stores::Unreachable;
