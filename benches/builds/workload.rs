//! The templates that are built, and what each needs around it.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::support::{backend::Backend, *};

pub struct Workload {
    pub name: &'static str,
    /// In `testdata/`.
    pub template: &'static str,
    pub needs: Needs,
    /// For how long further rounds begin.
    pub warm_seconds: u64,
    /// `None` where a cold build would tell nothing new.
    pub cold_seconds: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    Directory,
    Backend,
    Moto,
}

pub const WORKLOADS: [Workload; 6] = [
    workload("small", "small", Needs::Directory, 20, Some(10)),
    workload("coder", "coder-workspace", Needs::Nothing, 15, Some(6)),
    workload("aws", "large", Needs::Nothing, 0, Some(0)),
    workload("aws-mixed", "aws-mixed", Needs::Backend, 0, None),
    workload("aws-moto", "aws-moto", Needs::Moto, 0, None),
    workload("many", "many", Needs::Nothing, 0, Some(0)),
];

const fn workload(
    name: &'static str,
    template: &'static str,
    needs: Needs,
    warm_seconds: u64,
    cold_seconds: Option<u64>,
) -> Workload {
    Workload {
        name,
        template,
        needs,
        warm_seconds,
        cold_seconds,
    }
}

/// What a template's builds leave their marks in.
pub enum World {
    Nothing,
    Directory(TempDir),
    Backend(Backend),
    Moto(Moto),
}

impl World {
    pub fn start(needs: Needs) -> Self {
        match needs {
            Needs::Nothing => Self::Nothing,
            Needs::Directory => Self::Directory(tempfile::tempdir().unwrap()),
            Needs::Backend => Self::Backend(Backend::start()),
            Needs::Moto => Self::Moto(Moto::start()),
        }
    }

    pub fn variables(&self) -> Vec<VariableValue> {
        match self {
            Self::Directory(dir) => vec![variable("directory", dir.path().to_str().unwrap())],
            Self::Moto(moto) => vec![variable(
                "endpoint",
                &format!("http://127.0.0.1:{}", moto.port),
            )],
            Self::Nothing | Self::Backend(_) => Vec::new(),
        }
    }

    /// So that every build starts from nothing.
    pub fn reset(&self) {
        match self {
            Self::Backend(backend) => backend.store().state.clear(),
            Self::Moto(moto) => moto.reset(),
            Self::Nothing | Self::Directory(_) => {}
        }
    }
}

/// A mock of AWS.
pub struct Moto {
    child: Child,
    port: u16,
}

impl Moto {
    fn start() -> Self {
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|it| it.local_addr());
        let port = free.unwrap().port();
        let child = Command::new(tool("bin/moto_server"))
            .args(["-H", "127.0.0.1", "-p", &port.to_string()])
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { child, port }
    }

    fn reset(&self) {
        let mut stream = wait_for("moto", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).ok()
        });
        let request = "POST /moto-api/reset HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n";
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert_contains(&reply, " 200 ");
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
