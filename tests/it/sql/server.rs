//! A real Postgres server of the test's own.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    process::Command,
};

use tower_toolcall_sql::{SqlStore, sqlx::PgPool};

use super::Folder;

pub const PASSWORD: &str = "open-sesame";

pub struct Server {
    pub folder: Folder,
    pub port: u16,
    options: String,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with("")
    }

    pub fn start_with(options: &str) -> Self {
        let folder = Folder::new();
        fs::write(folder.0.join("password"), PASSWORD).unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let options = format!("-h 127.0.0.1 -p {port} -c unix_socket_directories= {options}");
        let server = Self { folder, port, options };
        server.run("initdb", "-D data -U postgres -A scram-sha-256 --pwfile password --no-sync --no-locale");
        server.restart();
        server
    }

    pub fn restart(&self) {
        let started = self.command("pg_ctl").args(["start", "-D", "data", "-l", "log", "-o", &self.options]).output();
        assert!(started.unwrap().status.success(), "{:?}", fs::read_to_string(self.folder.0.join("log")));
    }

    /// Ends every process of the server without letting it write what it has in memory.
    pub fn crash(&self) {
        self.run("pg_ctl", "stop -D data -m immediate");
    }

    /// Runs one of the programs that come with the server, as its user and in its folder.
    pub fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program).args(arguments.split(' ')).output();
        let output = output.expect("put Postgres on the PATH, or name the folder of its programs in POSTGRES_BIN");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn command(&self, program: &str) -> Command {
        let path = PathBuf::from(env::var_os("POSTGRES_BIN").unwrap_or_default()).join(program);
        let mut command = Command::new(if path.exists() { path } else { program.into() });
        #[cfg(unix)]
        leave_root(&mut command, &self.folder.0);
        command.current_dir(&self.folder.0);
        command
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub async fn store(&self) -> SqlStore {
        SqlStore::open(self.url()).await.unwrap()
    }

    pub async fn pool(&self) -> PgPool {
        PgPool::connect(&self.url()).await.unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output();
    }
}

/// Postgres refuses to run as root, so root gives the folder to nobody and runs it as that user.
#[cfg(unix)]
fn leave_root(command: &mut Command, folder: &std::path::Path) {
    use std::os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    };

    const NOBODY: u32 = 65534;
    if matches!(fs::metadata(folder).unwrap().uid(), 0 | NOBODY) {
        for path in [folder, &folder.join("password")] {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        command.uid(NOBODY).gid(NOBODY);
    }
}
