//! Debian's OpenLDAP on loopback, with the user `reader` under `dc=test`.

use anyhow::Result;
use tokio::net::TcpStream;

use crate::{
    Port, Process, WorkDir,
    tools::{
        Cache,
        debian::{file, program},
    },
};

pub struct Slapd {
    _process: Process,
    port: Port,
}

impl Slapd {
    pub async fn start(dir: &WorkDir, password: &str) -> Result<Self> {
        let (root, port) = (Cache::from_env()?.debian("slapd", &["slapd"]).await?, Port::reserve()?);
        let schema = file(&root, "etc/ldap/schema/core.schema");
        let data = dir.path().join("ldap");
        std::fs::create_dir(&data)?;
        let config = format!("include {schema:?}\ndatabase ldif\nsuffix dc=test\ndirectory {data:?}\n");
        let config = dir.write("slapd.conf", config)?;
        let entries = format!(
            "dn: dc=test\nobjectClass: dcObject\nobjectClass: organization\no: test\n\n\
             dn: cn=reader,dc=test\nobjectClass: person\nsn: reader\nuserPassword: {password}\n"
        );
        let slapd = || program(dir, &root, "usr/sbin/slapd");
        slapd().args(["-T", "add"]).flag("-f", &config).run_with_input(&entries).await?.success()?;
        let server = slapd().flag("-f", config).flag("-d", "0").flag("-h", format!("ldap://{port}"));
        let process = Process::spawn("slapd", server)?;
        process
            .wait_until("slapd listens", || async { Ok(TcpStream::connect(port.address()).await?) })
            .await?;
        Ok(Self { _process: process, port })
    }

    pub fn url(&self) -> String {
        format!("ldap://{}", self.port)
    }
}
