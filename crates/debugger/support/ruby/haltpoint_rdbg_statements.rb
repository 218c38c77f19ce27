# frozen_string_literal: true

unless defined?(::Haltpoint::Statements)
  module ::Haltpoint
    # Finds where a line's statement starts to run. From a line with no event, rdbg goes on to the next statement.
    class Statements
      BRANCHES = %i[IF UNLESS WHILE UNTIL].freeze
      BODIES = %i[SCOPE WHEN IN RESBODY].freeze

      def initialize(path)
        verbose, $VERBOSE = $VERBOSE, nil
        source = File.read(path, encoding: "BOM|UTF-8")
        @lines = source.b.lines
        @events = events(RubyVM::InstructionSequence.compile(source)).tally
        @tree = RubyVM::AbstractSyntaxTree.parse(source)
      rescue StandardError, ScriptError
        @tree = nil
      ensure
        $VERBOSE = verbose
      end

      def start(line)
        return line if !@tree || @lines[line - 1]&.match?(/\A\s*(?:begin|ensure|end)\b/)

        nodes = around(@tree, line)
        # In `return if (`, the line's own event comes only when the condition below it holds.
        test = nodes.filter_map { |node| later_test(node, line) }.first
        return test.first_lineno if test
        return line if @events.include?(line)

        own = nodes.take_while { |node| !BODIES.include?(node.type) && (node.type != :BLOCK || node.children.one?) }
        first = own.lazy.filter_map { |node| (node.first_lineno...line).find(&@events) }.first
        first ? start(first) : line
      end

      private

      def events(code)
        lines = code.trace_points.map(&:first)
        code.each_child { |child| lines.concat(events(child)) }
        lines
      end

      # Innermost first.
      def around(node, line)
        inner = children(node).select { |child| line.between?(child.first_lineno, child.last_lineno) }
        inner.flat_map { |child| around(child, line) } << node
      end

      def children(node)
        node.children.grep(RubyVM::AbstractSyntaxTree::Node)
      end

      def later_test(node, line)
        return unless BRANCHES.include?(node.type)

        test, *bodies = children(node)
        test = test.children.first while test && %i[BLOCK BEGIN].include?(test.type)
        test if test && test.first_lineno > line && bodies.any? { |body| body.last_lineno == line }
      end
    end
  end
end
