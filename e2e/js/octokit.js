// BASE_URL issues|merge|delete
import { Octokit } from "@octokit/rest";

const [baseUrl, step] = process.argv.slice(2);
const octokit = new Octokit({ baseUrl, auth: process.env.COUNTERSIGN_TOKEN });
const repo = { owner: "acme", repo: "app" };

const steps = {
  issues: async () => (await octokit.paginate(octokit.issues.listForRepo, repo)).map((issue) => issue.title).join(),
  merge: async () => `merged: ${(await octokit.pulls.merge({ ...repo, pull_number: 7, sha: "abc" })).data.merged}`,
  delete: () => octokit.repos.delete(repo),
};

try {
  console.log(await steps[step]());
} catch (error) {
  console.log(error.status, error.message);
  process.exitCode = 1;
}
