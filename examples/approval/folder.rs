//! The folder that the processes share, in place of a database.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use tower_toolcall::{Error, agent::ClaimOnce};

#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn create() -> io::Result<Self> {
        let path = std::env::temp_dir().join(format!("tower-toolcall-approval-{}", std::process::id()));
        fs::create_dir(&path)?;
        File::create_new(path.join("payments"))?;
        Ok(Self(path))
    }

    pub fn paused_run(&self) -> PathBuf {
        self.0.join("paused.json")
    }

    pub fn add_payment(&self, payment: &str) -> io::Result<()> {
        writeln!(File::options().append(true).open(self.0.join("payments"))?, "{payment}")
    }

    pub fn payments(&self) -> io::Result<String> {
        fs::read_to_string(self.0.join("payments"))
    }
}

/// Only one process can create a file. It stays for as long as the paused run does.
impl ClaimOnce for Folder {
    async fn claim_once(&self, key: &str, _keep: Duration) -> Result<bool, Error> {
        match File::create_new(self.0.join(key)) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
