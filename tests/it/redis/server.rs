//! A real server of the test's own, with the settings that the manual asks for.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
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

    /// Starts a replica of this server, and waits until it confirms writes.
    pub async fn replica(&self) -> Self {
        let (replica, count) = (Self::start(), self.replicas() + 1);
        replica.follow(self);
        self.until_replicas_confirm(count).await;
        replica
    }

    pub fn follow(&self, primary: &Self) {
        self.ask(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()])
    }

    pub fn promote(&self) {
        self.ask(&["REPLICAOF", "NO", "ONE"])
    }

    /// This replica keeps its data and its role, and cannot connect again.
    pub async fn break_link(&self, primary: &Self) {
        let others = primary.replicas() - 1;
        self.ask::<()>(&["CONFIG", "SET", "masterauth", "outdated"]);
        self.ask::<()>(&["CLIENT", "KILL", "TYPE", "master"]);
        eventually("the link breaks", async || primary.replicas() == others).await;
    }

    fn replicas(&self) -> usize {
        self.ask::<String>(&["INFO", "replication"]).matches("state=online").count()
    }

    /// A new replica is online for up to a second before it is sent any write.
    pub async fn until_replicas_confirm(&self, count: usize) {
        eventually("the replicas confirm", async || {
            self.ask::<()>(&["PUBLISH", "advances", "the offset"]);
            let replication: String = self.ask(&["INFO", "replication"]);
            replication.lines().filter(|line| line.contains("state=online") && !line.contains("offset=0,")).count()
                == count
        })
        .await;
    }

    /// Asks for a snapshot, as `redis-cli --rdb` does.
    pub async fn back_up(&self) {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        write!(socket, "AUTH {PASSWORD}\r\n").unwrap();
        BufReader::new(&socket).read_line(&mut String::new()).unwrap();
        write!(socket, "SYNC\r\n").unwrap();
        let says = |text| self.ask::<String>(&["INFO", "replication"]).contains(text);
        eventually("the backup starts", async || says("repl_backlog_active:1")).await;
        drop(socket);
        eventually("the backup ends", async || says("connected_slaves:0")).await;
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    /// A store with a connection of its own, as a replica has.
    pub fn store(&self) -> RedisStore {
        RedisStore::open(self.url(), "test").unwrap()
    }

    /// For a test that is not about timeouts, so that a busy machine does not pass for an outage.
    pub fn patient_store(&self) -> RedisStore {
        self.store().timeout(secs(10))
    }

    /// The URL of a user, who has these rights on the keys of the tests' namespace.
    pub fn url_for(&self, rights: &[&str]) -> String {
        let user: String = rights.concat().chars().filter(char::is_ascii_alphabetic).collect();
        self.ask::<()>(&[&["ACL", "SETUSER", &user, "on", ">secret", "~tower-toolcall:v1:test:*"], rights].concat());
        format!("redis://{user}:secret@127.0.0.1:{}", self.port)
    }

    pub fn store_for(&self, rights: &[&str]) -> RedisStore {
        RedisStore::open(self.url_for(rights), "test").unwrap().timeout(secs(10))
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn restart(&mut self) {
        self.restart_with(&[]);
    }

    pub fn restart_with(&mut self, options: &[&str]) {
        self.process = spawn(self.port, &self.folder, options).expect("the server does not start again");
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
        self.calls("evalsha") + self.calls("eval")
    }

    pub fn calls(&self, command: &str) -> usize {
        let statistics: String = self.ask(&["INFO", "commandstats"]);
        let calls =
            statistics.split_once(&format!("cmdstat_{command}:calls=")).and_then(|(_, rest)| rest.split_once(','));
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
        .args(["--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"])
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
