//! `call_api`, against servers that the tests start on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::harness::*;

const PATHS: &str = "
paths:
  /items/{id}:
    get:
      operationId: getItem
      parameters:
        - {name: id, in: path}
        - {name: fields, in: query, explode: false}
        - {name: page, in: query, required: true}
    put: {operationId: putItem, requestBody: {content: {application/xml: {}, application/json: {}}}}
  /form:
    post: {operationId: form, requestBody: {content: {application/x-www-form-urlencoded: {}}}}
";

/// Keeps each request as it came, and answers with what a function makes of it.
struct Recorder {
    origin: String,
    requests: Receiver<String>,
}

impl Recorder {
    fn start(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        let (listener, (keep, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let origin = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut unfinished = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let (mut reader, mut request) = (BufReader::new(&stream), String::new());
                while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).unwrap() > 0 {}
                let length = request.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
                reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                let _ = keep.send(request.clone());
                let _ = stream.write_all(&answer(&request));
                unfinished.push(stream);
            }
        });
        Self { origin, requests }
    }

    fn ok() -> Self {
        Self::start(|_| response("200 OK", "", ""))
    }

    #[track_caller]
    fn last(&self) -> String {
        self.requests.try_iter().last().unwrap()
    }

    fn got_nothing(&self) -> bool {
        self.requests.try_recv().is_err()
    }
}

fn response(status: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn list_server(project: &Project, url: &str) {
    project.write("api.yaml", &format!("openapi: 3.0.3\nservers: [url: '{url}']{PATHS}"));
}

fn args(operation: &str, mut more: Value) -> Value {
    (more["specPath"], more["operationId"]) = ("api.yaml".into(), operation.into());
    more
}

fn item(id: &str) -> Value {
    args("getItem", json!({ "pathParams": { "id": id }, "queryParams": { "page": 1 } }))
}

fn with(mut args: Value, name: &str, value: impl Into<Value>) -> Value {
    args[name] = value.into();
    args
}

#[test]
fn parameters_and_bodies_arrive_as_the_spec_describes() {
    let (server, project) = (Recorder::ok(), Project::new());
    list_server(&project, &format!("{}/v1/", server.origin));
    let mut client = project.serve_workspace(json!({}));
    let query = json!({ "fields": ["a", "b"], "tag": [1, 2], "q": "x&admin=1 é" });
    let reply = client.call(
        "call_api",
        args("get /items/{id}", json!({ "pathParams": { "id": 7 }, "queryParams": query, "headers": { "X-Try": 2 } })),
    );
    assert_has(
        server.last(),
        &["GET /v1/items/7?fields=a,b&tag=1&tag=2&q=x%26admin%3D1%20%C3%A9 HTTP", "X-Try: 2\r\n"],
    );
    assert_eq!(
        (&reply["status"], &reply["notes"]),
        (&json!(200), &json!(["Sent without what the spec requires: query page."]))
    );

    let put = |body: Value| args("putItem", json!({ "pathParams": { "id": "1" }, "body": body }));
    client.call("call_api", put(json!({ "name": "", "owner": null })));
    assert_has(server.last(), &["Content-Type: application/json\r\n", "\r\n\r\n{\"name\":\"\",\"owner\":null}"]);
    client.call("call_api", with(put("<item/>".into()), "headers", json!({ "content-type": "application/xml" })));
    assert_has(server.last(), &["Content-Type: application/xml\r\n", "\r\n\r\n<item/>"]);
    let shell = [
        "call_api",
        "--spec-path",
        "api.yaml",
        "--operation-id",
        "putItem",
        "--path-params",
        "id=3",
        "--body",
        "[1.10]",
    ];
    assert_has(project.shell(&shell).1, &["200 OK from PUT http://127.0.0.1"]);
    assert!(server.last().ends_with("\r\n\r\n[1.10]"));
    client.call("call_api", args("form", json!({ "body": { "a": "1&b=2", "c": [1, 2] } })));
    assert!(server.last().ends_with("\r\n\r\na=1%26b%3D2&c=1&c=2"));

    let parameters = json!([{ "name": "ids", "in": "query", "type": "array" }, { "name": "photo", "in": "formData", "type": "file" }]);
    let paths = json!({ "/upload": { "post": { "operationId": "upload", "parameters": parameters } } });
    project.write(
        "api.yaml",
        &json!({ "swagger": "2.0", "host": &server.origin[7..], "basePath": "/v2", "paths": paths }).to_string(),
    );
    client.call("call_api", args("upload", json!({ "queryParams": { "ids": [1, 2] }, "body": { "photo": "pixels" } })));
    assert_has(
        server.last(),
        &[
            "POST /v2/upload?ids=1,2 ",
            "multipart/form-data; boundary=",
            "name=\"photo\"; filename=",
            "\r\n\r\npixels\r\n--",
        ],
    );
}

#[test]
fn a_value_stays_one_segment_or_header_and_bad_calls_send_nothing() {
    let (server, project) = (Recorder::ok(), Project::new());
    list_server(&project, &server.origin);
    let mut client = project.serve_workspace(json!({}));
    client.call("call_api", item("a/b?c#d%2F"));
    assert_has(server.last(), &["GET /items/a%2Fb%3Fc%23d%252F?page=1 "]);
    for id in ["..", ".", "", "../admin", "a/../../admin", "%2e%2e", "..\\admin"] {
        assert_has(client.error("call_api", item(id)), &["another endpoint"]);
    }
    for (args, cause) in [
        (with(item("1"), "headers", json!({ "X-A": "1\r\nX-B: 2" })), "line break"),
        (with(item("1"), "headers", json!({ "X-A: 1\r\nX-B": "2" })), "no valid name"),
        (with(item("1"), "headers", json!({ "HOST": "localhost" })), "haltpoint's to set"),
        (with(item("1"), "body", json!({ "password": "<masked 9 chars>" })), "masks"),
        (with(item("1"), "pathParams", json!({})), "needs the path parameter id"),
        (with(item("1"), "pathParams", json!({ "ID": 1 })), "no path parameter ID"),
        (with(item("1"), "operationId", "getItems"), "Did you mean getItem"),
        (with(item("1"), "requestId", "r9"), "No request r9"),
    ] {
        assert_has(client.error("call_api", args), &[cause]);
    }
    assert!(server.got_nothing());
}

#[test]
fn credentials_go_to_their_own_origin_and_nothing_goes_to_an_unlisted_one() {
    let (other, project) = (Recorder::start(|_| response("401 Unauthorized", "", "")), Project::new());
    let location = format!("Location: {}/\r\n", other.origin);
    let own = Recorder::start(move |request| response("307 Temporary Redirect", &location, request));
    let credentials =
        json!({ "basic": "env:LOGIN", "headers": { "X-Tenant": "hidden-one" }, "query": { "k": "two/hidden" } });
    project.write("settings.json", &json!({ "apiCredentials": { &own.origin: credentials } }).to_string());
    let mut command = project.command(BINARY);
    command.args(["serve", "--json", "--tools", "workspace", "--config", "settings.json"]).env("LOGIN", "ann:hidden");
    let mut client = Client::open(command.env("http_proxy", &other.origin).env("ALL_PROXY", &other.origin));

    list_server(&project, &own.origin);
    let reply = client.call("call_api", item("1"));
    assert_has(
        own.last(),
        &["?page=1&k=two%2Fhidden ", "Authorization: Basic YW5uOmhpZGRlbg==", "X-Tenant: hidden-one"],
    );
    assert_eq!((&reply["status"], &reply["notes"][0]), (&json!(307), &json!("Redirects are not followed.")));
    assert!(!client.transcript.contains("hidden") && !client.transcript.contains("YW5u"), "{reply}");
    assert_has(client.error("call_api", with(item("1"), "server", &*other.origin)), &["does not list"]);
    project.write(
        "odd.yaml",
        &format!(
            "openapi: 3.0.0\nservers: [url: '{}']\npaths: {{'@{}/': {{get: {{operationId: odd}}}}}}",
            own.origin,
            &other.origin[7..]
        ),
    );
    client.call("call_api", json!({ "specPath": "odd.yaml", "operationId": "odd" }));
    assert!(own.last().starts_with("GET /@127.0.0.1") && other.got_nothing());

    list_server(&project, &other.origin);
    assert_has(client.call("call_api", item("1")), &["apiCredentials has nothing for"]);
    let request = other.last();
    assert!(!request.contains("hidden") && !request.contains("Authorization"), "{request}");
}

#[test]
fn responses_are_exact_masked_and_bounded() {
    const JSON: &str = "Content-Type: application/json\r\n";
    let server = Recorder::start(|request| match request.split(['/', '?']).nth(2).unwrap() {
        "login" => response(
            "200 OK",
            "Set-Cookie: sid=hidden-one; Path=/\r\n",
            r#"{"user": {"password": "hidden two", "id": 7}}"#,
        ),
        "exact" => response("200 OK", JSON, "[123456789012345678901234567890]"),
        "latin" => response("500 Oops", "Content-Type: text/plain; charset=ISO-8859-1\r\n", b"caf\xe9"),
        "image" => response("200 OK", "Content-Type: image/png\r\n", b"\x89PNG\0"),
        "huge" => response("200 OK", JSON, "word ".repeat(1_000_000)),
        "stream" => b"HTTP/1.1 200 OK\r\n\r\ndata: 1\n".into(),
        _ => Vec::new(),
    });
    let project = Project::new();
    list_server(&project, &server.origin.replace("127.0.0.1", "localhost"));
    let mut client = project.serve_workspace(json!({}));
    let login = client.call("call_api", item("login"));
    assert_eq!(login["body"], json!({ "user": { "password": "<masked 10 chars>", "id": 7 } }));
    assert_eq!(login["headers"]["set-cookie"], "sid=<masked 10 chars>; Path=/");
    assert_eq!(client.call("call_api", item("exact"))["body"], "[123456789012345678901234567890]");
    let latin = client.call("call_api", item("latin"));
    assert_eq!((&latin["status"], &latin["body"]), (&json!(500), &json!("café")));
    assert_has(client.call("call_api", item("image")), &["5 bytes of binary data"]);
    assert_has(&client.call("call_api", item("huge"))["notes"], &["over 1 MB", "first 32 KB"]);
    assert_has(client.call("call_api", with(item("stream"), "timeoutMs", 2000)), &["data: 1", "had not ended"]);
    assert_eq!(client.call("call_api", with(item("silent"), "timeoutMs", 100))["timedOut"], true);
}

const SERVICE: &str = r#"
import http.server, ssl, sys

class Handler(http.server.BaseHTTPRequestHandler):
    served = 0

    def do_GET(self):
        Handler.served += 1
        item = self.path.split("?")[0].split("/")[-1]
        body = f'{{"item": "{item}", "served": {Handler.served}}}'.encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
port = server.server_port
print(port, flush=True)
server.serve_forever()
"#;

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    let project = Project::with(&[("service.py", SERVICE)]);
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    project.run("openssl", &request.split_whitespace().collect::<Vec<_>>());
    let mut service = project
        .command("python3")
        .args(["service.py", "cert.pem", "key.pem"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let port = BufReader::new(service.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    list_server(&project, &format!("https://localhost:{port}"));
    let call = ["call", "call_api", &item("7").to_string()];
    let (untrusted, trusted) =
        (project.shell(&call), project.command(BINARY).args(call).env("SSL_CERT_FILE", "cert.pem").output().unwrap());
    service.kill().and_then(|()| service.wait()).unwrap();
    assert_has(untrusted.1, &["was not sent", "certificate"]);
    assert_has(String::from_utf8_lossy(&trusted.stdout), &["200 OK", r#"{"item":"7","served":1}"#]);
}

/// Passes connections on to a port, as a reverse proxy does.
fn proxy(port: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    origin
}

#[test]
fn a_paused_service_gives_its_snapshot_and_later_its_response() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("service.py", SERVICE)]);
    let mut client = Client::open(project.command(BINARY).args(["serve", "--json", "--tools", "debug,workspace"]));
    let breakpoints = ["service.py:print(port", "service.py:self.send_response"];
    client.call("start_debugging", json!({ "program": "service.py", "breakpoints": breakpoints, "timeoutMs": 60_000 }));
    let port: u16 = client.value("port").parse().unwrap();
    let go_on = json!({ "action": "continue", "timeoutMs": 200 });

    // A pause elsewhere is not blamed for a slow server.
    let silent = Recorder::start(|_| Vec::new());
    list_server(&project, &silent.origin);
    let slow = client.call("call_api", with(item("0"), "timeoutMs", 1500));
    assert_has(&slow, &[r#""timedOut":true"#, "stopped at service.py"]);

    list_server(&project, &format!("http://127.0.0.1:{port}"));
    let early = client.call("call_api", item("0"));
    assert_eq!((&early["sent"], &early["line"]), (&json!(false), &json!(project.line("service.py", "print(port"))));
    client.call("resume", go_on.clone());

    for (served, origin) in [(1, format!("http://127.0.0.1:{port}")), (2, proxy(port))] {
        list_server(&project, &origin);
        let paused = client.call("call_api", item("41"));
        assert_eq!((&paused["state"], &paused["function"]), (&json!("stopped"), &json!("do_GET")), "{paused}");
        assert_eq!((&paused["variables"]["item"], &paused["isListener"]), (&json!("'41'"), &json!(served == 1)));
        client.call("resume", go_on.clone());
        let response = client.call("call_api", with(item("41"), "requestId", paused["requestId"].clone()));
        assert_eq!(response["body"], json!({ "item": "41", "served": served }));
    }
    client.call("get_debug_status", json!({}));
    assert_has(&client.transcript, &["Request r2 got 200 OK"]);
}

#[test]
fn a_shell_gets_the_snapshot_of_a_paused_node_service() {
    let service = "const server = require('http').createServer((request, response) => {
          const path = request.url;
          response.end(path);
        }).listen(0, '127.0.0.1', () => {
          require('fs').writeFileSync('port', `${server.address().port}`);
          console.log('ready');
        });";
    let project = Project::with(&[("service.js", service)]);
    let start =
        ["start_debugging", "--program", "service.js", "--breakpoints", "service.js:ready", "service.js:response.end"];
    assert_has(project.shell(&start).1, &["stopped"]);
    list_server(&project, &format!("http://127.0.0.1:{}", std::fs::read_to_string(project.root.join("port")).unwrap()));
    let (go_on, call) = (["resume", "--action", "continue", "--timeout-ms", "200"], |args: Value| {
        project.shell(&["call", "call_api", &args.to_string()]).1
    });
    project.shell(&go_on);
    assert_has(
        call(item("9")),
        &["is waiting: the service is paused", "requestId r1", "service.js:3", "/items/9?page=1"],
    );
    project.shell(&go_on);
    assert_has(call(json!({ "requestId": "r1" })), &["200 OK", "\n\n/items/9?page=1"]);
}

#[test]
fn a_kept_parse_gives_way_to_any_change_of_the_spec_or_of_what_it_refers_to() {
    let (service, project) = (Recorder::ok(), Project::new());
    let spec = |route: &str| {
        let paths = format!("paths: {{{route}: {{$ref: item.yaml}}}}");
        project.write("api.yaml", &format!("openapi: 3.0.3\nservers: [url: '{}']\n{paths}", service.origin));
    };
    spec("/a");
    let mut client = project.serve_workspace(json!({}));
    assert_has(client.error("call_api", args("op", json!({}))), &["item.yaml does not exist"]);
    let mut sent = || {
        client.call("call_api", args("op", json!({})));
        service.last()
    };
    let item = project.root.join("item.yaml");
    project.write("item.yaml", "get: {operationId: op}");
    assert_has(sent() + &sent(), &["GET /a "]);

    // With the size and the time that it had.
    let modified = item.metadata().unwrap().modified().unwrap();
    project.write("item.yaml", "put: {operationId: op}");
    std::fs::File::open(&item).unwrap().set_modified(modified).unwrap();
    assert_has(sent(), &["PUT /a "]);
    spec("/b");
    assert_has(sent(), &["PUT /b "]);

    let outside = project.root.with_file_name("item.yaml");
    std::fs::rename(&item, &outside).unwrap();
    std::os::unix::fs::symlink(outside, item).unwrap();
    assert_has(client.error("call_api", args("op", json!({}))), &["SCOPE_VIOLATION"]);
}
