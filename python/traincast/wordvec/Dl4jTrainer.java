import java.io.File;
import java.io.PrintWriter;
import org.deeplearning4j.models.embeddings.learning.impl.elements.CBOW;
import org.deeplearning4j.models.embeddings.learning.impl.elements.SkipGram;
import org.deeplearning4j.models.word2vec.VocabWord;
import org.deeplearning4j.models.word2vec.Word2Vec;
import org.deeplearning4j.text.sentenceiterator.BasicLineIterator;
import org.deeplearning4j.text.tokenization.tokenizerfactory.DefaultTokenizerFactory;

/**
 * Trains word2vec with Deeplearning4j. It has never been compiled or run by this project.
 *
 * <p>Arguments: corpus output size window epochs min_count negative sample sg alpha batch_size workers
 */
public class Dl4jTrainer {
    public static void main(String[] words) throws Exception {
        Word2Vec.Builder builder = new Word2Vec.Builder()
                .iterate(new BasicLineIterator(new File(words[0])))
                .tokenizerFactory(new DefaultTokenizerFactory())
                .layerSize(Integer.parseInt(words[2]))
                .windowSize(Integer.parseInt(words[3]))
                .epochs(Integer.parseInt(words[4]))
                .minWordFrequency(Integer.parseInt(words[5]))
                .negativeSample(Integer.parseInt(words[6]))
                .useHierarchicSoftmax(false)
                .sampling(Double.parseDouble(words[7]))
                .learningRate(Double.parseDouble(words[9]))
                .batchSize(Integer.parseInt(words[10]))
                .workers(Integer.parseInt(words[11]));
        if (words[8].equals("0")) {
            builder.elementsLearningAlgorithm(new CBOW<VocabWord>());
        } else {
            builder.elementsLearningAlgorithm(new SkipGram<VocabWord>());
        }
        Word2Vec model = builder.build();
        model.fit();

        // Written here, because DL4J's own text writer encodes words in Base64.
        try (PrintWriter out = new PrintWriter(words[1], "UTF-8")) {
            for (int row = 0; row < model.getVocab().numWords(); row++) {
                String word = model.getVocab().wordAtIndex(row);
                out.print(word);
                for (double value : model.getWordVector(word)) {
                    out.print(" " + (float) value);
                }
                out.println();
            }
        }
    }
}
