# frozen_string_literal: true

unless defined?(::Haltpoint::Profiler)
  module ::Haltpoint
    # A thread could sample only where the program gives up the interpreter's lock, so another process sends a signal.
    # It is the one that rdbg pauses by, which harms no program that has no handler for it, as after an `exec`.
    class Profiler
      # Ruby switches threads only after 10 ms without a signal, so a faster tick would starve all but one.
      TICK = 0.0125
      # The share of a tick that sampling itself may use.
      IDLE = 0.05
      BLOCKING = /(?:\A|[#.])(?:sleep|select|wait\w*|system|accept|recv\w*)\z|\A(?:Thread|IO)\b/
      SAMPLES_PER_SEND = 10
      # It forks so as to be no child of the program, and ends when its input does.
      TICKER = "exit! if fork; Process.kill(:URG, ARGV[0].to_i) until select([$stdin], nil, nil, rand(0.011..0.014))"

      attr_writer :wants_pause

      def initialize
        @samples = []
        pause = trap(:URG) do |signal|
          next sample unless @wants_pause

          @wants_pause = false
          pause.call(signal)
        end
      end

      def start(id)
        @id, @clocks = id, nil
        input, @ticker = IO.pipe
        Thread.new(@ticker) { |ticker| sample_other_threads(ticker) }
        command = [RbConfig.ruby, "--disable=gems,rubyopt", "-e", TICKER, Process.pid.to_s]
        Process.wait(spawn(*command, in: input, %i[out err] => File::NULL))
      rescue Errno::ECHILD
        # The program has reaped it.
      ensure
        input&.close
      end

      def stop
        @id = nil
        @samples.clear
        @ticker&.close
      end

      def flush
        weights = Hash.new(0)
        @samples.slice!(0..).each { |weight, places| weights[fields(places)] += weight }
        records = weights.map { |fields, weight| "\x01#{[@id, weight, *fields].join("\x1f")}\n" }
        Haltpoint.ui&.send_event("output", category: "console", output: records.join.scrub) if @id && records.any?
      end

      private

      def clocks
        [Process::CLOCK_THREAD_CPUTIME_ID, Process::CLOCK_PROCESS_CPUTIME_ID, Process::CLOCK_MONOTONIC]
          .map { |clock| Process.clock_gettime(clock) / TICK }
      end

      # A handler runs late after a long native call, so a sample weighs the ticks of processor time since the last.
      def sample
        before, @clocks = @clocks, @id && !DEBUGGER__::SESSION.in_subsession? ? clocks : nil
        return unless before && @clocks

        own, all, passed = @clocks.zip(before).map { |now, earlier| now - earlier }
        places = caller_locations(2) || []
        is_blocked = own < IDLE || (own < passed * 0.9 && BLOCKING.match?(places.first&.label))
        return @samples << [[own.round, 1].max, places] unless is_blocked

        @samples << [passed.round, []] if all - own < IDLE
      end

      # Only the main thread handles signals. This one sends too, since a handler may take no lock.
      def sample_other_threads(ticker)
        Thread.current.name = "DEBUGGER__::haltpoint"
        DEBUGGER__::ThreadClient.current.mark_as_management
        counted = clocks[1].floor
        until ticker.closed?
          sleep(TICK)
          running = Thread.list.select { |thread| thread.status == "run" && !thread.name&.start_with?("DEBUGGER__") }
          before, counted = counted, clocks[1].floor
          shares = running.shuffle.cycle.first(counted - before).tally.except(Thread.main)
          shares.each { |thread, ticks| @samples << [ticks, thread.backtrace_locations] }
          flush if @samples.size >= SAMPLES_PER_SEND
        end
      end

      # A native method has the place of its caller. Angle brackets would read as a failure.
      def fields(places)
        [*places, nil].each_cons(2).flat_map do |place, outer|
          name = place.label.to_s.sub(/\A(?:(?:block|rescue|ensure) (?:\(.*?\) )?in )+/, "")
          is_native = outer && name == place.label && outer.lineno == place.lineno && outer.path == place.path
          [is_native ? "" : place.absolute_path.to_s[/\A[^<].*/], place.lineno, name.tr("<>", "()")]
        end
      end
    end
  end
end
