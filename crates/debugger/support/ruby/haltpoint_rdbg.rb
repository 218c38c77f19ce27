# frozen_string_literal: true

# What rdbg's adapter lacks: values that run none of the program's code, breakpoint ids, records, stops at uncaught
# exceptions and failed tests, and the stacks of blocked threads. For an attached program this text and its two parts
# are sent along, so they require nothing.

unless defined?(::Haltpoint::Adapter)
  module ::Haltpoint
    CONFIGURED = Thread::Queue.new
    PID = Process.pid
    Shown = Struct.new(:text)
    CLASS, FIELDS, FIELD = %i[class instance_variables instance_variable_get].map { |name| Kernel.instance_method(name) }
    PLAIN = %w[Time Date DateTime BigDecimal Pathname].freeze
    FLAT = [NilClass, TrueClass, FalseClass, Numeric, Symbol, String].freeze
    WAITS = { /synchronize|lock|mon_enter/ => "lock", /join|value/ => "join", /Queue|pop|push|wait$/ => "condition",
              /sleep/ => "sleep", /wait2?pid|system|`/ => "child", /accept|recv|connect/ => "socket",
              /gets|readline/ => "stdin", /IO[#.]/ => "pipe" }.freeze

    class << self
      attr_accessor :ui, :ids, :records, :failure, :kinds, :watches, :writes, :raised, :locations, :is_asked, :profiler
      # The binding of the call that has just returned.
      attr_accessor :left

      def show(value, depth = 3, start = 0, most = 20)
        inner = ->(item) { show(item, depth - 1) }
        pair = ->((key, item)) { "#{Symbol === key ? key : inner[key]}: #{inner[item]}" }
        list = lambda do |items, open, close, form|
          parts = depth.zero? ? [] : items.lazy.drop(start).first(most).map(&form)
          parts << "… #{items.size} items" if start + parts.size < items.size
          "#{open}#{"…, " if start.positive?}#{parts.join(", ")}#{close}"
        end
        kind = CLASS.bind_call(value)
        case value
        when Shown then value.text
        when String then (value[start, 16_000] || "").inspect.encode("UTF-8", invalid: :replace, undef: :replace)
        when nil, true, false, Numeric, Symbol, Range, Regexp, Module, Proc, Thread, IO then value.inspect
        when Array then list[value, "[", "]", inner]
        when Hash then list[value, "{", "}", pair]
        when Exception then "#{kind}(#{value.message.inspect})"
        when Struct then list[value.each_pair.to_a, "#{kind} {", "}", pair]
        else
          return value.inspect if PLAIN.include?(kind.name)
          return list[value, "Set {", "}", inner] if kind.name == "Set"
          return list[value.to_h, "#{kind} {", "}", pair] if kind.superclass&.name == "Data"

          fields = FIELDS.bind_call(value).map { |name| [name, FIELD.bind_call(value, name)] }
          # A reply cuts a value at its end, where a parent or another deep field does least harm.
          list[fields.partition { |_, field| FLAT.any? { |flat| flat === field } }.flatten(1), "#{kind} {", "}", pair]
        end
      end

      def read(place, expression)
        Thread.current[:haltpoint_reads] = true
        place.eval(expression)
      rescue Exception => e
        Shown.new("<error: #{e.class}: #{e.message.lines.first.to_s.chomp.sub(/ for .*/, "")}>")
      ensure
        Thread.current[:haltpoint_reads] = nil
      end

      def record(place, id)
        order = records[id] or return false
        test = ->(text) { read(place, text).then { |value| Shown === value ? value.text : (!!value).to_s } }
        values = [*order["condition"]].map(&test)
        return false if values.first && values.first != "true"

        guards = order["expressions"].first(order["guards"]).map(&test)
        rest = guards.empty? || guards.include?("true") ? order["expressions"].drop(guards.size) : []
        values += guards + rest.map { |expression| show(read(place, expression)) }
        ui&.send_event("output", category: "console", output: "\x01#{[id, *values].join("\x1f")}\n")
        false
      end

      # By the time that an exception is known to be uncaught its frames have gone, so they are kept at each raise.
      def stop_at(error)
        return if !ui || SystemExit === error || Thread.current.name.to_s.start_with?("DEBUGGER__")

        client = DEBUGGER__::ThreadClient.current
        frames = raised.assoc(error.__id__)&.last
        self.failure = error
        self.locations = frames ? nil : error.backtrace_locations
        client.suspend(:postmortem, postmortem_frames: frames || DEBUGGER__.capture_frames("/-"))
      ensure
        self.failure = self.locations = nil
      end

      def watch(id, place, expression, *line)
        watches[id] = [place, expression, watched(place, expression)]
        Thread.current[:haltpoint_line] = line
        LINES.enable unless LINES.enabled?
        Shown.new("local")
      end

      def watched(place, expression)
        show(read(place, expression)).sub(/\A<error.*/m, "(unset)")
      end

      # A change is the doing of the line that ran last.
      def look
        watches.each do |id, watch|
          place, expression, old = watch
          now = watch[2] = watched(place, expression)
          writes << [id, *Thread.current[:haltpoint_line], old, now].join("\x1f") if now != old
        end
        writes.any?
      end

      def take
        look
        Shown.new(writes.slice!(0..).join("\x1e"))
      end

      def frames_of(places, arguments)
        frames = places.drop(arguments["startFrame"] || 0).first(arguments["levels"] || 1000).map do |place|
          { id: 0, name: place.label, line: place.lineno, source: { path: place.absolute_path } }
        end
        { stackFrames: frames }
      end
    end
    self.ids = {}.compare_by_identity
    self.records = {}
    self.raised = []
    self.watches = {}
    self.writes = []

    module Adapter
      def process_request(request)
        arguments = request["arguments"]
        # A program may be waiting for its first client. Later, it may already stand at one of our breakpoints.
        @was_waiting = DEBUGGER__::SESSION.in_subsession? unless Haltpoint.ui
        Haltpoint.ui = self
        case request["command"]
        when "configurationDone"
          Haltpoint::RAISES.enable unless Haltpoint::RAISES.enabled?
          send_response(request)
          @q_msg << "continue" if @was_waiting
          CONFIGURED << true
        when "attach"
          if arguments["stopOnEntry"]
            DEBUGGER__::SESSION.add_line_breakpoint($PROGRAM_NAME, 0, oneshot: true, hook_call: false)
          end
          super
        when "setBreakpoints" then send_response(request, breakpoints: place(arguments))
        when "exceptionInfo" then send_response(request, breakMode: Haltpoint.failure ? "unhandled" : "always")
        when "haltpoint/flush"
          Haltpoint.profiler&.flush
          send_response(request)
        when "haltpoint/profile"
          Haltpoint.profiler&.stop
          (Haltpoint.profiler ||= Profiler.new).start(arguments["id"]) if arguments["kind"] == "cpu"
          send_response(request)
        when "disconnect"
          Haltpoint.profiler&.stop
          super
        when "pause"
          Haltpoint.profiler&.wants_pause = true
          super
        when "haltpoint/waits" then send_response(request, threads: waits)
        when "stackTrace"
          client = DEBUGGER__::SESSION.managed_thread_clients.find { |own| own.id == arguments["threadId"] }
          return super if !client || (client.waiting? && !Haltpoint.locations)

          places = client.waiting? ? Haltpoint.locations : client.thread.backtrace_locations
          places = (places || []).chunk_while { |a, b| a.lineno == b.lineno && a.label != b.label }.map(&:last)
          send_response(request, **Haltpoint.frames_of(places, arguments))
        else super
        end
      end

      def place(arguments)
        path = arguments.dig("source", "path")
        Haltpoint.ids.delete_if { |point, _| point.path_is?(path) && DEBUGGER__::SESSION.delete_breakpoint(point) }
        statements = Statements.new(path)
        arguments["breakpoints"].map do |wanted|
          record = wanted["record"]
          Haltpoint.records[record["id"]] = record if record
          condition = record ? "::Haltpoint.record(::Kernel.binding, #{record["id"]})" : wanted["condition"]
          point = DEBUGGER__::SESSION.add_line_breakpoint(path, statements.start(wanted["line"]), cond: condition)
          next { verified: false, message: "rdbg cannot find that file" } unless DEBUGGER__::LineBreakpoint === point

          { id: Haltpoint.ids[point] = point.__id__, verified: !point.iseq.nil?, line: point.line }
        end
      end

      def waits
        DEBUGGER__::SESSION.managed_thread_clients.map do |client|
          call = client.waiting? ? client.call_at_stop : client.thread.backtrace_locations(0, 1)&.first&.label
          { id: client.id, wait: WAITS.find { |name, _| name.match?(call.to_s) }&.last }
        end
      end

      def event(type, *details)
        _, point, thread = details
        error = Haltpoint.failure || (point.last_exc if DEBUGGER__::CatchBreakpoint === point)
        if error && %i[suspended suspend_bp].include?(type)
          Haltpoint.kinds = error.class.ancestors.join(" ")
          send_event("stopped", reason: "exception", text: error.class.name, description: error.message,
                                threadId: thread || details.first)
        elsif type == :suspend_bp
          reason = point.nil? || point.oneshot? ? "entry" : "breakpoint"
          send_event("stopped", reason: reason, threadId: thread, hitBreakpointIds: [*Haltpoint.ids[point]])
        elsif type == :suspended && Haltpoint.writes.any?
          send_event("stopped", reason: "data breakpoint", threadId: details.first)
        elsif type != :load
          super
        end
      end

      # An answer that comes as we leave would otherwise end the program.
      def send(**)
        super
      rescue IOError, SystemCallError
        nil
      end

      # A step, pause or hit that lands after we have gone would wait for the next client, as `binding.break` does.
      def sock(skip: false, &use)
        super(skip: skip || !Haltpoint.is_asked, &use)
      end

      # A breakpoint that was left behind would wait for the next client.
      def cleanup_reader
        Haltpoint.profiler&.stop
        Haltpoint.ui = Haltpoint.profiler = nil
        Haltpoint::RAISES.disable
        Haltpoint.ids.clear
        Haltpoint.watches.clear
        DEBUGGER__::SESSION.clear_all_breakpoints
        super
      end
    end

    module Session
      # It ends a step at each breakpoint, even one whose condition lets the program go on, or one on the entry
      # of a method that is now returning from that same line.
      def stop_stepping?(file, line, *rest)
        point = @bps[[file, line]]
        super(point&.cond || point&.instance_variable_get(:@type) == :call ? nil : file, line, *rest)
      end

      # It keeps one breakpoint for each line, but two lines of a statement lead to the same one.
      def add_bp(point)
        return super unless DEBUGGER__::LineBreakpoint === point && !point.oneshot? && @bps.key?(point.key)

        @bps[[*point.key, point.__id__]] = point
      end

      def delete_breakpoint(point)
        clear_breakpoints { |_, own| own.equal?(point) }
        true
      end
    end

    module Breakpoint
      def activate(*)
        super
        id = Haltpoint.ids[self]
        Haltpoint.ui&.send_event("breakpoint", reason: "changed", breakpoint: { id: id, verified: true, line: line }) if id
      end

      # It takes a `def` line for its method only if the first event in the method's text is also the first to run.
      def activate_exact(code, events, at)
        near = [code]
        code.each_child { |child| near << child }
        method = near.find { |own| own.first_lineno == line && own.trace_points.any? { |_, event| event == :call } }
        method ? super(method, [:RUBY_EVENT_CALL], line) : super
      end

      def safe_eval(place, expression)
        Haltpoint.read(place, expression)
      end
    end

    module Client
      attr_reader :call_at_stop

      def suspend(event, point = nil, **details)
        Haltpoint.is_asked = details[:bp]&.oneshot?
        @left = !details[:bp] && %i[return b_return].include?(event) ? [point.return_value] : nil
        Haltpoint.left = @left && event == :return ? point.binding : nil
        super
      end

      # It comes once the frames are read. A return is shown as other debuggers show it: in the caller.
      def show_src(**)
        return super unless Haltpoint.ui

        frames = @target_frames.reject { |frame| frame.path.to_s.match?(/haltpoint_rdbg|\(eval/) }
        @call_at_stop = frames.take_while { |frame| frame.frame_type == :c }.map(&:name).join(" ")
        frames.reject! { |frame| frame.frame_type == :c }
        frames.shift if @left
        @target_frames = frames unless frames.empty?
      end

      # Each evaluation would count as a file that loads, which is slow and ends a step.
      def on_load(*)
        return if Thread.current[:haltpoint_reads]

        @is_loading = !waiting?
        super
        missed, @missed, @is_loading = @missed, nil, false
        on_trap(missed) if missed
      end

      # It would drop a pause that comes while a file loads.
      def on_trap(signal)
        @is_loading ? @missed = signal : super
      end

      def show_frames(*)
        super unless Haltpoint.ui
      end

      def step_tp(count, events = %i[line return], &test)
        super(count, events, &test)
      end

      def collect_locals(frame)
        locals = super.reject { |name, _| name.to_s.start_with?("%", "_raised", "_return") }
        @left && frame.equal?(@target_frames.first) ? locals << ["(return)", @left.first] : locals
      end

      def dap_eval(place, expression, *, **)
        tp_allow_reentry { Haltpoint.read(place, expression.to_s) }
      end

      def variable(name, value)
        { name: name, (name ? :value : :result) => Haltpoint.show(value), variablesReference: 0 }
      end
    end

    module Test
      def capture_exceptions
        super do
          yield
        rescue Exception => e
          Haltpoint.stop_at(e) unless Minitest::Skip === e
          raise
        end
      end
    end

    RAISES = TracePoint.new(:raise) do |point|
      error = point.raised_exception
      next if raised.assoc(error.__id__) || Thread.current.name.to_s.start_with?("DEBUGGER__")

      raised.unshift([error.__id__, DEBUGGER__.capture_frames("/-")]).pop([raised.size - 8, 0].max)
    end
    LINES = TracePoint.new(:line, :return) do |point|
      next point.disable if watches.empty?
      next if point.path.match?(%r{haltpoint_|/lib/ruby/|/gems/|\A[<(]}) || DEBUGGER__::SESSION.in_subsession?

      has_changed = look
      place = caller_locations(point.event == :line ? 1 : 2, 1).first
      Thread.current[:haltpoint_line] = [place.absolute_path, place.lineno] if place
      DEBUGGER__::ThreadClient.current.suspend(:write) if has_changed
    end
    TracePoint.new(:end) do |point|
      next unless point.path.end_with?("minitest/test.rb") && defined?(Minitest::Test)

      Minitest::Test.prepend(Test)
    end.enable
    at_exit do
      profiler&.flush if Process.pid == PID
      stop_at($!) if $!
    end

    DEBUGGER__::UI_DAP.prepend(Adapter)
    DEBUGGER__::Session.prepend(Session)
    DEBUGGER__::LineBreakpoint.prepend(Breakpoint)
    DEBUGGER__::ThreadClient.prepend(Client)
  end
end
