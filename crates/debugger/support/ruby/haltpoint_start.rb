# frozen_string_literal: true

# Loaded before the program: opens rdbg on haltpoint's socket and waits for the breakpoints.

socket = ENV.delete("HALTPOINT_SOCKET")
port = ENV.delete("HALTPOINT_PORT")
$stdout.sync = true
begin
  require "debug/session"
  require "debug/server"
  require "debug/server_dap"
rescue LoadError
  abort "haltpoint: the debug gem is missing"
end
%w[haltpoint_rdbg haltpoint_rdbg_profiler haltpoint_rdbg_statements].each { |part| require_relative part }

options = { nonstop: true, no_rc: true, log_level: :ERROR, fork_mode: :parent }
if port
  DEBUGGER__.open_tcp(host: "127.0.0.1", port: Integer(port), **options)
else
  DEBUGGER__.open_unix(sock_path: socket, **options)
end
Haltpoint::CONFIGURED.pop
# A busy thread otherwise keeps the debugger's waiting for 100 ms at each of its steps.
Thread.current.priority = -3
