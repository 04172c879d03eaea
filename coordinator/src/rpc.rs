//! The farm's methods as gRPC calls, each with the role that it needs.

use std::sync::Arc;
use std::time::Duration;

use proto::control_server::{Control, ControlServer};
use proto::work_server::{Work, WorkServer};
use proto::*;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status};

use crate::Farm;

/// How long a request for work waits for some to turn up.
const LEASE_WAIT: Duration = Duration::from_secs(1);

/// More than one, so that several reports can share a wait for the disk.
const CALLS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Service {
    pub farm: Arc<Farm>,
    /// Calls wait here in order, where a thousand threads would fight over the farm's lock.
    pub turns: Arc<Semaphore>,
    pub closing: watch::Receiver<bool>,
}

impl Service {
    pub fn new(farm: Arc<Farm>, closing: watch::Receiver<bool>) -> Self {
        let turns = Arc::new(Semaphore::new(CALLS_AT_ONCE));
        Self {
            farm,
            turns,
            closing,
        }
    }

    /// A caller with no valid token is turned away before its message is read.
    pub fn routes(self) -> axum::Router {
        let farm = self.farm.clone();
        let identify = move |mut request: Request<()>| {
            let token = bearer(&request);
            let role = token.and_then(|token| farm.role(token)).ok_or_else(|| {
                Status::unauthenticated(
                    "the coordinator refused the token; get one from `shaderfarm token create`",
                )
            })?;
            request.extensions_mut().insert(role);
            Ok(request)
        };
        let work = WorkServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let control = ControlServer::new(self).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Routes::from(axum::Router::new())
            .add_service(InterceptedService::new(work, identify.clone()))
            .add_service(InterceptedService::new(control, identify))
            .into_axum_router()
    }

    fn admit<T>(&self, request: Request<T>, needed: Role) -> Result<T, Status> {
        match request.extensions().get::<Role>() {
            Some(role) if role.allows(needed) => Ok(request.into_inner()),
            _ => Err(Status::permission_denied(format!(
                "this token's role does not allow that; it needs the role {needed}"
            ))),
        }
    }

    async fn call<T: Send + 'static>(
        &self,
        method: impl FnOnce(&Farm) -> crate::Result<T> + Send + 'static,
    ) -> Result<T, Status> {
        let _turn = self.turns.acquire().await;
        Ok(self.farm.off_thread(method).await?)
    }
}

fn bearer<T>(request: &Request<T>) -> Option<&str> {
    let header = request.metadata().get("authorization")?;
    header.to_str().ok()?.strip_prefix("Bearer ")
}

macro_rules! service {
    ($service:ident { $($role:ident $name:ident($request:ty) -> $reply:ty;)+ } $($rest:tt)*) => {
        #[tonic::async_trait]
        impl $service for Service {
            $(async fn $name(&self, request: Request<$request>) -> Result<Response<$reply>, Status> {
                let request = self.admit(request, Role::$role)?;
                self.call(move |farm| farm.$name(request)).await.map(Response::new)
            })+
            $($rest)*
        }
    };
}

service! {
    Control {
        Viewer ping(Nothing) -> Acknowledged;
        Viewer get_campaign(CampaignId) -> CampaignView;
        Viewer list_campaigns(Nothing) -> CampaignList;
        Viewer get_backlog(BacklogRequest) -> Backlog;
        Viewer list_findings(Query) -> FindingList;
        Viewer get_finding(FindingId) -> FindingView;
        Viewer export(ExportRequest) -> Bundle;
        Viewer list_calibrations(Nothing) -> CalibrationList;
        Operator calibrate(Calibration) -> Acknowledged;
        Operator submit_hit(StrayHit) -> Receipt;
        Operator start_campaign(Plan) -> CampaignView;
        Operator steer_campaign(SteerRequest) -> CampaignView;
        Operator mark(MarkRequest) -> Summary;
        Operator merge(MergeRequest) -> Summary;
        Operator split(SplitRequest) -> Summary;
        Operator recheck(RecheckRequest) -> FindingIds;
        Viewer list_agents(Nothing) -> AgentList;
        Operator submit_script(Script) -> Acknowledged;
        Operator get_script_results(ScriptIds) -> ScriptResults;
        Operator read_backup(BackupRequest) -> BackupPage;
        Operator restore(RestoreRequest) -> Acknowledged;
        Operator create_token(TokenRequest) -> TokenText;
        Operator list_tokens(Nothing) -> TokenList;
        Operator revoke_token(TokenName) -> Token;
    }

    async fn open_dashboard(&self, request: Request<Nothing>) -> Result<Response<DashboardTicket>, Status> {
        let token = bearer(&request).unwrap_or_default().to_owned();
        self.admit(request, Role::Viewer)?;
        self.call(move |farm| farm.open_dashboard(&token)).await.map(Response::new)
    }
}

service! {
    Work {
        Agent join(JoinRequest) -> JoinReply;
        Agent heartbeat(HeartbeatRequest) -> HeartbeatReply;
        Agent list_known(AgentId) -> KnownList;
        Agent report(ReportRequest) -> Acknowledged;
        Agent leave(AgentId) -> Acknowledged;
    }

    async fn lease(&self, request: Request<LeaseRequest>) -> Result<Response<LeaseReply>, Status> {
        let request = self.admit(request, Role::Agent)?;
        let deadline = Instant::now() + LEASE_WAIT;
        let mut closing = self.closing.clone();
        loop {
            let news = self.farm.news.notified();
            let request = request.clone();
            let reply = self.call(move |farm| farm.lease(&request)).await?;
            if reply.task.is_none() {
                tokio::select! {
                    () = news => continue,
                    () = tokio::time::sleep_until(deadline) => {}
                    _ = closing.wait_for(|&closing| closing) => {}
                }
            }
            return Ok(Response::new(reply));
        }
    }
}
