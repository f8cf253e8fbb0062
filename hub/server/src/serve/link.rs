//! `keyfleet.v1.Link`: joining, renewing, and the stream.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::api::core::v1::Secret;
use keyfleet_agent::cluster::{Refusal, in_time};
use keyfleet_api::records::{Enrolment, JoinRefusal};
use keyfleet_proto::v1::{
    Credentials, JoinRequest, JoinResponse, RenewRequest, RenewResponse, SyncRequest, SyncResponse,
    link_server,
};
use rcgen::{PublicKey, PublicKeyData};
use tokio::{
    sync::{Semaphore, mpsc},
    time::timeout,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::session;
use crate::{
    Options,
    authority::{Authority, Member, random_bytes, requested_key},
    fleet::Greeting,
    hub::Hub,
    management::WORKLOAD_CLUSTERS,
};

/// Anyone can call `Join`, and each call costs the API server a read.
const JOINS_AT_ONCE: usize = 8;
const ADMISSION_DEADLINE: Duration = Duration::from_secs(10);

pub struct Link {
    hub: Arc<Hub>,
    authority: Arc<Authority>,
    lifetime: Duration,
    heartbeat: Duration,
    joins: Semaphore,
}

fn unavailable(refusal: Refusal) -> Status {
    tracing::warn!(%refusal, "a join failed");
    Status::unavailable("the hub can't use its API server")
}

fn public_key(certificate_request: &[u8]) -> Result<PublicKey, Status> {
    requested_key(certificate_request)
        .ok_or_else(|| Status::invalid_argument("the certificate request is not valid"))
}

impl Link {
    pub fn new(hub: Arc<Hub>, authority: Arc<Authority>, options: &Options) -> Self {
        let (lifetime, heartbeat) = (options.agent_certificate_lifetime, options.heartbeat_interval);
        Self { hub, authority, lifetime, heartbeat, joins: Semaphore::new(JOINS_AT_ONCE) }
    }

    /// Whom the caller's certificate names, and how long it still lasts.
    fn caller<T>(&self, request: &Request<T>) -> Result<(Member, Duration), Status> {
        let certificate = request.peer_certs().and_then(|chain| Member::of(chain.first()?));
        let (member, expires) =
            certificate.ok_or_else(|| Status::unauthenticated("this call needs an agent's certificate"))?;
        let left = expires
            .duration_since(SystemTime::now())
            .map_err(|_| Status::unauthenticated("it has expired"))?;
        if !self.hub.fleet().admits(&member.cluster, &member.membership) {
            return Err(Status::unauthenticated(format!(
                "cluster {} was removed or enrolled anew",
                member.cluster
            )));
        }
        Ok((member, left))
    }

    fn issue(&self, member: &Member, key: &PublicKey) -> Result<Option<Credentials>, Status> {
        let credentials = self.authority.issue(member, key, self.lifetime);
        credentials.map(Some).map_err(|error| Status::internal(format!("no certificate was issued: {error}")))
    }

    /// Spends the token. The write is conditional, so of two agents that race only one wins.
    async fn enrol(&self, request: &JoinRequest, key: &PublicKey) -> Result<Member, Status> {
        let _permit = self.joins.acquire().await;
        let refused = |refusal: JoinRefusal| Status::unauthenticated(refusal.to_string());
        let management = &self.hub.management;
        let (secrets, name) = (management.own::<Secret>(), Enrolment::secret_name(&request.cluster));
        let stored = in_time(secrets.get_opt(&name)).await.map_err(unavailable)?;
        let mut stored = stored.ok_or_else(|| refused(JoinRefusal::Unknown))?;
        let mut enrolment = Enrolment::from_secret(&stored).map_err(|_| refused(JoinRefusal::Unknown))?;
        let fresh_id =
            hex::encode(&random_bytes().map_err(|error| Status::internal(error.to_string()))?[..16]);
        let membership = enrolment
            .join(&request.secret, key.der_bytes(), fresh_id, jiff::Timestamp::now())
            .map_err(refused)?;
        if management
            .get_living(&WORKLOAD_CLUSTERS, "", &enrolment.cluster)
            .await
            .map_err(unavailable)?
            .is_none()
        {
            return Err(Status::unauthenticated("the token's cluster was removed"));
        }
        stored.data = enrolment.to_secret().data;
        in_time(secrets.replace(&name, &Default::default(), &stored)).await.map_err(unavailable)?;
        Ok(Member { cluster: enrolment.cluster, membership })
    }
}

#[tonic::async_trait]
impl link_server::Link for Link {
    type SyncStream = ReceiverStream<Result<SyncResponse, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        let peer = request.remote_addr();
        let request = request.into_inner();
        let key = public_key(&request.certificate_request)?;
        let member = self.enrol(&request, &key).await;
        let member =
            member.inspect_err(|status| tracing::warn!(?peer, "a join was refused: {}", status.message()))?;
        tracing::info!(cluster = member.cluster, ?peer, "an agent joined");
        // The agent connects at once, and the watches must know it by then.
        let mut changes = self.hub.changes();
        let admitted = async {
            while !self.hub.fleet().admits(&member.cluster, &member.membership)
                && changes.changed().await.is_ok()
            {}
        };
        timeout(ADMISSION_DEADLINE, admitted).await.ok();
        Ok(Response::new(JoinResponse { credentials: self.issue(&member, &key)? }))
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<RenewResponse>, Status> {
        let (member, _) = self.caller(&request)?;
        let key = public_key(&request.get_ref().certificate_request)?;
        Ok(Response::new(RenewResponse { credentials: self.issue(&member, &key)? }))
    }

    async fn sync(
        &self,
        request: Request<Streaming<SyncRequest>>,
    ) -> Result<Response<Self::SyncStream>, Status> {
        let (Member { cluster, membership }, validity) = self.caller(&request)?;
        let (outgoing, responses) = mpsc::channel(1);
        let (hub, heartbeat) = (self.hub.clone(), self.heartbeat);
        tokio::spawn(async move {
            let greeting =
                Greeting { cluster: cluster.clone(), membership: Some(membership), ..Greeting::default() };
            let session = session::run(&hub, greeting, heartbeat, request.into_inner(), &outgoing);
            let Err(status) = timeout(validity, session)
                .await
                .unwrap_or_else(|_| Err(Status::unavailable("the certificate has expired")));
            tracing::info!(cluster, "an agent disconnected: {}", status.message());
            timeout(heartbeat, outgoing.send(Err(status))).await.ok();
        });
        Ok(Response::new(ReceiverStream::new(responses)))
    }
}
