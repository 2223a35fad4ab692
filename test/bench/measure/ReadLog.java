import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

import org.apache.cassandra.config.DatabaseDescriptor;
import org.apache.cassandra.cql3.statements.schema.CreateTableStatement;
import org.apache.cassandra.db.Mutation;
import org.apache.cassandra.db.commitlog.CommitLogDescriptor;
import org.apache.cassandra.db.commitlog.CommitLogReadHandler;
import org.apache.cassandra.db.commitlog.CommitLogReader;
import org.apache.cassandra.db.partitions.PartitionUpdate;
import org.apache.cassandra.db.rows.Cell;
import org.apache.cassandra.db.rows.Row;
import org.apache.cassandra.io.util.File;
import org.apache.cassandra.schema.KeyspaceMetadata;
import org.apache.cassandra.schema.KeyspaceParams;
import org.apache.cassandra.schema.Schema;
import org.apache.cassandra.schema.TableId;
import org.apache.cassandra.schema.TableMetadata;
import org.apache.cassandra.schema.Tables;

/**
 * Times Cassandra's own CommitLogReader. Arguments: CREATE TABLE statement, table id, segment.
 * For each line of input, a number of milliseconds, it reads the segment over and over for that
 * long, and prints the passes, the wall and thread CPU nanoseconds, and the sums of one pass.
 */
public class ReadLog implements CommitLogReadHandler {
    private static TableMetadata table;
    private long mutations, cells, bytes, timestamps;

    public static void main(String[] args) throws IOException {
        DatabaseDescriptor.toolInitialization();
        table = CreateTableStatement.parse(args[0], "bench").id(TableId.fromString(args[1])).build();
        KeyspaceMetadata keyspace = KeyspaceMetadata.create("bench", KeyspaceParams.simple(1), Tables.of(table));
        Schema.instance.transform(keyspaces -> keyspaces.withAddedOrUpdated(keyspace));

        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String millis; (millis = requests.readLine()) != null; ) {
            long start = System.nanoTime(), cpu = threads.getCurrentThreadCpuTime(), passes = 0;
            ReadLog sums;
            do {
                sums = new ReadLog();
                new CommitLogReader().readCommitLogSegment(sums, new File(args[2]), false);
                passes++;
            } while (System.nanoTime() - start < Long.parseLong(millis) * 1_000_000);
            System.out.printf("round %d %d %d %d %d %d %d%n", passes, System.nanoTime() - start,
                threads.getCurrentThreadCpuTime() - cpu, sums.mutations, sums.cells, sums.bytes, sums.timestamps);
        }
        System.exit(0);
    }

    @Override
    public void handleMutation(Mutation mutation, int size, int end, CommitLogDescriptor descriptor) {
        PartitionUpdate update = mutation.getPartitionUpdate(table);
        if (update == null) {
            return;
        }
        mutations++;
        for (Row row : update) {
            for (Cell<?> cell : row.cells()) {
                cells++;
                bytes += cell.valueSize();
                timestamps += cell.timestamp();
            }
        }
    }

    @Override
    public boolean shouldSkipSegmentOnError(CommitLogReadException e) throws IOException {
        throw e;
    }

    @Override
    public void handleUnrecoverableError(CommitLogReadException e) throws IOException {
        throw e;
    }
}
