//! A real server of the test's own, with the settings that the manual asks for.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use redis::FromRedisValue;
use tokio::time::{Instant, sleep};
use tower_toolcall_redis::RedisStore;

use crate::support::{ms, secs};

pub const PASSWORD: &str = "open-sesame";

pub struct Server {
    process: Child,
    port: u16,
    folder: PathBuf,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(options: &[&str]) -> Self {
        let folder = env::temp_dir().join(format!("tower-toolcall-{}", uuid::Uuid::new_v4()));
        fs::create_dir(&folder).unwrap();
        // Another process may take a port between our finding it and the server's binding it.
        let started = (0..5).map(|_| free_port()).find_map(|port| Some((spawn(port, &folder, options)?, port)));
        let (process, port) = started.expect("the server does not start");
        Self { process, port, folder }
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    /// A store with a connection of its own, as a replica has.
    pub fn store(&self) -> RedisStore {
        RedisStore::open(self.url(), "test").unwrap()
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.process = spawn(self.port, &self.folder, &[]).expect("the server does not start again");
    }

    /// With `STOP` it accepts connections and answers nothing, until `CONT`.
    pub fn signal(&self, signal: &str) {
        assert!(Command::new("kill").args(["-s", signal, &self.process.id().to_string()]).status().unwrap().success());
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    /// Every key, each of which must expire.
    pub fn keys(&self) -> Vec<String> {
        let lasting =
            "for _, key in ipairs(redis.call('KEYS', '*')) do if redis.call('PTTL', key) == -1 then return key end end";
        assert_eq!(self.ask::<Option<String>>(&["EVAL", lasting, "0"]), None, "this key never expires");
        self.ask(&["KEYS", "*"])
    }

    /// How many scripts clients have asked it to run.
    pub fn round_trips(&self) -> usize {
        let statistics: String = self.ask(&["INFO", "commandstats"]);
        let calls = statistics.split_once("cmdstat_evalsha:calls=").and_then(|(_, rest)| rest.split_once(','));
        calls.map_or(0, |(count, _)| count.parse().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait(), fs::remove_dir_all(&self.folder));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port()
}

fn spawn(port: u16, folder: &Path, options: &[&str]) -> Option<Child> {
    let mut process = Command::new(env::var_os("VALKEY_SERVER").unwrap_or("valkey-server".into()))
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--requirepass", PASSWORD, "--save", ""])
        .args(["--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction"])
        .args(options)
        .current_dir(folder)
        .stdout(Stdio::piped())
        .spawn()
        .expect("put valkey-server on the PATH, or name a server's program in VALKEY_SERVER");
    let mut log = BufReader::new(process.stdout.take().unwrap());
    if !(&mut log).lines().any(|line| line.unwrap().contains("Ready to accept connections")) {
        process.wait().unwrap();
        return None;
    }
    thread::spawn(move || io::copy(&mut log, &mut io::sink()));
    Some(process)
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + secs(20);
    while !holds().await {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        sleep(ms(20)).await;
    }
}
