//! MCP over Streamable HTTP. Clients from before 2026-07-28 get an MCP session; later ones need none.
//!
//! In both eras a call ends when its stream closes, so that a tool can tell a move whose answer was lost.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use futures_util::StreamExt;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::watch;

use super::{Offer, Server};
use crate::lines;

pub const PATH: &str = "/mcp";

const MAX_BODY_BYTES: usize = 4 << 20;
/// How long a body that was refused is still read and thrown away.
const DRAIN_TIME: Duration = Duration::from_secs(2);
/// How long an unused MCP session is kept. It holds next to nothing, and some clients cannot open another.
const SESSION_LIFE: Duration = Duration::from_secs(24 * 3600);

type Transport = StreamableHttpService<Server, LocalSessionManager>;

/// Closes when the reply to its request can no longer be sent.
#[derive(Clone)]
struct Line(watch::Receiver<()>);

/// The routes, which still need a [`crate::web::Guard`].
pub fn routes(offer: Offer) -> Router {
    let offer = Arc::new(offer);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(SESSION_LIFE);
    // No invitation to resume a stream, since its call has ended with it.
    sessions.session_config.sse_retry = None;
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_sse_retry(None)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    let transport = Transport::new(move || Ok(Server::new(offer.clone())), Arc::new(sessions), config);
    let elsewhere = || async { (StatusCode::NOT_FOUND, format!("MCP is at {PATH}.")) };
    Router::new()
        .route(PATH, any(answer))
        .route(&format!("{PATH}/"), any(answer))
        .fallback(elsewhere)
        .with_state(transport)
}

/// The request with its whole body, if that may be parsed.
async fn within_limits(request: Request) -> Result<Request, (StatusCode, String)> {
    let (head, body) = request.into_parts();
    let too_large = |why: String| (StatusCode::PAYLOAD_TOO_LARGE, lines::refusal(&why).message.into_owned());
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut is_too_long = HttpBody::size_hint(&pieces).lower() > MAX_BODY_BYTES as u64;
    while !is_too_long && let Some(piece) = pieces.next().await {
        bytes.extend_from_slice(&piece.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?);
        is_too_long = bytes.len() > MAX_BODY_BYTES;
    }
    if is_too_long {
        // A client that sends all before it reads would otherwise see a broken connection in place of the refusal.
        tokio::spawn(tokio::time::timeout(DRAIN_TIME, pieces.count()));
        return Err(too_large(format!("it is over {} MiB", MAX_BODY_BYTES >> 20)));
    }
    host::json::REQUEST.check(&bytes).map_err(too_large)?;
    Ok(Request::from_parts(head, bytes.into()))
}

async fn answer(State(transport): State<Transport>, request: Request) -> Response {
    let mut request = match within_limits(request).await {
        Ok(request) => request,
        Err(refusal) => return refusal.into_response(),
    };
    // rmcp wants both types spelled out, though curl's `*/*`, or no header, accepts them too.
    if request.headers().get(ACCEPT).is_none_or(|accepted| accepted == "*/*") {
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    }
    let (held, line) = watch::channel(());
    request.extensions_mut().insert(Line(line));
    let ends_session = request.method() == Method::DELETE;
    let mut response = transport.handle(request).await;
    // rmcp 3.17 answers 202, which the Python SDK reports as a failure.
    if ends_session && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response.map(|body| match body.size_hint().exact() {
        Some(_) => Body::new(body),
        None => Body::from_stream(Body::new(body).into_data_stream().inspect(move |_| {
            let _lives_as_long_as_the_stream = &held;
        })),
    })
}

fn line(context: &RequestContext<RoleServer>) -> Option<&Line> {
    context.extensions.get::<Parts>()?.extensions.get()
}

pub(super) fn carries(context: &RequestContext<RoleServer>) -> bool {
    line(context).is_some()
}

/// Returns when the client has closed this request's stream. Over stdio, never.
pub(super) async fn hung_up(context: &RequestContext<RoleServer>) {
    match line(context).cloned() {
        Some(Line(mut line)) => drop(line.changed().await),
        None => std::future::pending().await,
    }
}
