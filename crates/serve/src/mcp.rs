//! MCP for clients of both protocol eras: one handler, over stdio or HTTP.

mod answered;
pub mod http;
mod roots;

use std::sync::Arc;
use std::time::Duration;

use host::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams, GetPromptResponse,
    Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, ServerConfig,
    Tool, ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use toolkit::{Caller, Definition, Effect, Registry, schema};

use crate::lines::Lines;
use crate::{Service, catalog, plugins};
use answered::{Answered, Key};
use roots::{Roots, Told};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// What every client of a server gets.
pub struct Offer {
    pub service: Service,
    pub instructions: String,
    pub json: bool,
    /// Whether a client's roots take the place of the server's, as they do when it was given none.
    pub follows_roots: bool,
}

/// Serves one connection, one MCP session, or one request that needs neither.
struct Server {
    registry: Arc<Registry>,
    offer: Arc<Offer>,
    roots: Roots,
    answered: Answered,
}

impl Server {
    fn new(offer: Arc<Offer>) -> Self {
        Self { registry: offer.service.registry.clone(), offer, roots: Roots::default(), answered: Answered::default() }
    }

    async fn call(&self, request: CallToolRequestParams, context: &RequestContext<RoleServer>) -> CallToolResponse {
        let key = http::carries(context).then(|| Key::of(&context.id, &request));
        if let Some(earlier) = key.as_ref().and_then(|key| self.answered.recall(key)) {
            return earlier.into();
        }
        let mut caller = Caller { json: self.offer.json, ..Caller::default() };
        let effect = self.registry.tool(&request.name).ok().map(|tool| tool.effect);
        // Only built-in tools have a use for roots.
        if self.offer.follows_roots && effect.is_some() {
            match self.roots.of(&request, context, &self.registry.files().project).await {
                Told::Folders(roots) => caller.roots = roots,
                Told::AskBack(question) => return CallToolResponse::InputRequired(question),
            }
            self.offer.service.note_client_roots(&caller.roots);
        }
        let outcome = self.registry.dispatch(&request.name, request.arguments.unwrap_or_default(), caller).await;
        let content = vec![ContentBlock::text(outcome.text)];
        let mut result =
            if outcome.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
        result.structured_content = outcome.json;
        if let Some(key) = key.filter(|_| effect != Some(Effect::Read) && !outcome.is_error) {
            self.answered.keep(key, result.clone());
        }
        result.into()
    }
}

/// Serves until the client closes our input.
pub async fn serve_stdio(offer: Offer) -> Result<()> {
    let lines = Lines::new(rmcp::transport::io::stdio_pipes(), host::json::REQUEST);
    match Server::new(Arc::new(offer)).serve(lines).await {
        Ok(running) => running.waiting().await.map(drop).context("The MCP server failed"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context("The client did not open an MCP connection"),
    }
}

fn describe(tool: &Definition) -> Tool {
    let runs_code = matches!(tool.effect, Effect::RunCode | Effect::Network);
    let hints = ToolAnnotations::new().read_only(tool.effect == Effect::Read).destructive(tool.effect != Effect::Read);
    Tool::new(tool.name, tool.description, schema::portable(&tool.schema))
        .annotate(hints.idempotent(!runs_code).open_world(runs_code))
}

/// Tells a client that asked for progress that the call is alive. Never returns.
async fn keep_alive(context: &RequestContext<RoleServer>) {
    if let Some(token) = context.meta.get_progress_token() {
        for beat in 1u32.. {
            tokio::time::sleep(PROGRESS_EVERY).await;
            let seconds = (PROGRESS_EVERY * beat).as_secs_f64();
            let _ = context.peer.notify_progress(ProgressNotificationParam::new(token.clone(), seconds)).await;
        }
    }
    std::future::pending().await
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(catalog::capabilities(&self.registry))
            .with_server_info(Implementation::new("haltpoint", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.offer.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.registry.tools().iter().chain(plugins::tools(&self.registry).await);
        Ok(ListToolsResult::with_all_items(tools.map(describe).collect()))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(catalog::resources(&self.registry))
    }

    /// Some clients ask whatever the capabilities say.
    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::default())
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let transport = if http::carries(&context) { "http" } else { "stdio" };
        catalog::resource(&self.registry, &request.uri, transport).await.map(Into::into)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(catalog::prompts(&self.registry))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        catalog::prompt(&self.registry, &request.name, request.arguments.unwrap_or_default()).map(Into::into)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        tokio::select! {
            // A call whose answer has nowhere to go must be dropped, not finished.
            biased;
            () = context.ct.cancelled() => {}
            () = http::hung_up(&context) => {}
            // Boxed, since rmcp copies this future several times.
            response = Box::pin(self.call(request, &context)) => return Ok(response),
            () = keep_alive(&context) => {}
        }
        Err(ErrorData::internal_error("cancelled", None))
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        self.roots.forget().await;
    }
}
